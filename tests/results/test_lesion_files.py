import nibabel
import numpy as np
from scipy.spatial.transform import Rotation

from fibseg import Region, Segmentation, Sphere, Volume
from fibseg.results.frames import image_frame
from fibseg.results.lesion_files import write_lesions
from fibseg_samples.tiny import combs


def test_a_lesion_returns_to_the_voxels_of_the_anatomy_that_it_was_drawn_on(tmp_path):
    affine, drawn = np.diag([-1.0, 1, 2, 1]), np.zeros((30, 30, 20), bool)
    drawn[5:9, 10:16, 8:11] = True
    matrix = np.eye(4) + 7 * np.eye(4, k=3)
    matrix[:3, :3] = Rotation.from_euler("xz", (10, 15), degrees=True).as_matrix()
    seg = Segmentation(combs(), method="average")
    seg.add_image(Volume(np.ones(drawn.shape), affine), role="t1")
    seg.align("t1", matrix=matrix)
    seg.add_lesion(Volume(drawn, affine), name="../Glioma", drawn_on="t1")
    seg.regions = [*seg.regions, Region(Sphere((-10, 10, 20), 3), role="lesion", name="../glioma")]
    seg.margin = 2
    write_lesions(seg, tmp_path, image_frame(seg, None))
    names = sorted(path.name for path in tmp_path.iterdir())
    assert len({name.casefold() for name in names}) == 4
    lesion, margin = (nibabel.load(tmp_path / name) for name in names[:2])
    assert np.allclose(lesion.affine, affine) and np.array_equal(lesion.get_fdata(), drawn)
    grown = np.argwhere(margin.get_fdata())
    assert (grown.min(axis=0).tolist(), grown.max(axis=0).tolist()) == ([3, 8, 7], [10, 17, 11])
