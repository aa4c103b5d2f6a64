import numpy as np
import pytest
from dipy.align.streamlinear import StreamlineLinearRegistration, compose_matrix44
from nibabel.affines import apply_affine

from fibseg.tracts.linear_fit import AFFINE, RIGID, linear_fit


@pytest.mark.parametrize(("bounds", "kind"), [(RIGID, "rigid"), (AFFINE, "affine")])
def test_it_agrees_with_dipy_and_undoes_a_known_move(bounds, kind):
    random = np.random.default_rng(0)
    along = np.linspace(-1, 1, 10)[:, None] ** np.arange(3)
    fixed = along @ (random.normal(size=(80, 3, 3)) * [[25], [25], [10]])
    move = np.array([6, -4, 3, 9, -7, 5, 1.1, 0.93, 1.04, 0.05, -0.03, 0.02])[: len(bounds)]
    moving = apply_affine(np.linalg.inv(compose_matrix44(move)), fixed[:60])
    moving[::2] = moving[::2, ::-1]
    moving += random.normal(0, 1, moving.shape)

    ours = apply_affine(linear_fit(moving, fixed, bounds), moving)
    options = {"maxiter": 40, "ftol": 1e-4}
    dipys = StreamlineLinearRegistration(x0=kind, bounds=bounds, options=options, num_threads=1)
    theirs = dipys.optimize(list(fixed), list(moving), mat=np.eye(4)).matrix
    assert np.abs(ours - apply_affine(theirs, moving)).max() < 0.1
    assert np.abs(ours - apply_affine(compose_matrix44(move), moving)).mean() < 0.5
