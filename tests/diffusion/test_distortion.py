import json
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from fibseg import FibsegWarning, InputError, Volume, track
from fibseg._base.errors import MissingFact
from fibseg.data.scan import ReversedSeries
from fibseg.diffusion.correction import correct_scan
from fibseg.diffusion.distortion import estimate_distortion
from fibseg.diffusion.settings import TrackingSettings
from fibseg.io.dicom import open_study
from fibseg.io.images import load_grid
from fibseg.io.reversed_series import find_partner, load_reversed, scan_served_by
from fibseg.io.scan_parts import ScanFile
from tests.scans import bent, fitted, known_field, signal, with_values, write_scan


def test_a_known_field_and_its_axis_are_recovered_on_the_phantom():
    scan, mask, _ = fitted()
    field = known_field(mask.grid)
    first, second = bent(scan.b0, field), bent(scan.b0, -0.8 * field)
    found = estimate_distortion(first, Volume(1.3 * second.data, second.affine), mask, None, 0.8)
    error = np.abs(found.shift.data - field)[mask.data]
    assert found.axis == 1
    assert np.abs(field[mask.data]).max() > 6
    assert error.mean() < 0.3 * np.abs(field[mask.data]).mean()


def test_a_real_pair_agrees_once_it_is_corrected(data):
    with open_study(data / "dicom" / "siemens_xa30_study.zip") as study:
        files = [study.convert(study.get(key)).image for key in ("10", "17")]
        before = [track(file, fibers=1) for file in files]
        for file in files:  # the b0 alone, or both would be made of the same volumes
            nib.save(nib.load(file).slicer[..., 0], file.with_name("b0.nii"))
        after = [track(a, reverse=b.with_name("b0.nii"), fibers=1) for a, b in (files, files[::-1])]
    brain = before[0].maps["mask"].data & before[1].maps["mask"].data

    def remaining(name):
        old, new = ((a.maps[name].data - b.maps[name].data)[brain] for a, b in (before, after))
        return (new**2).sum() / (old**2).sum()

    assert remaining("b0") < 0.1
    assert remaining("fa") < 0.6  # the weighted volumes took no part in the fit
    assert [each.kind for each in after[0].quality.corrections] == ["eddy", "distortion"]
    assert files[1].with_name("b0.nii") in after[0].inputs


def test_a_partner_that_is_none_corrects_nothing(data):
    scan, mask, _ = fitted(data / "faults" / "clean.nii.gz")

    def correct(values):
        partner = ReversedSeries(replace(scan.b0, data=values), 1, 1, scan.files, "other")
        own = with_values(scan, scan.image.data.copy())
        return correct_scan(own, TrackingSettings(), mask, partner)

    noise = np.random.default_rng(0).normal(1, 0.03, mask.data.shape)
    with pytest.warns(FibsegWarning, match="probably not reversed"):
        assert correct(scan.b0.data * noise).quality.distortion_mm is None
    with pytest.raises(MissingFact, match="--reverse none"):
        correct(ndimage.gaussian_filter(scan.b0.data[::-1, ::-1, ::-1], 0.5))


def series(root, name, volumes=13, **sidecar):
    folder = root / "sub-1" / ("fmap" if name.endswith("epi") else "dwi")
    path = write_scan(folder, data=signal()[..., :volumes], name=f"sub-1_{name}.nii")
    path.with_suffix(".json").write_text(json.dumps(sidecar))
    return path


def test_of_two_full_series_the_earlier_is_the_scan(tmp_path):
    later = series(tmp_path, "dir-AP_dwi", PhaseEncodingDirection="j-", SeriesNumber=17)
    earlier = series(tmp_path, "dir-PA_dwi", PhaseEncodingDirection="j", SeriesNumber=9)
    assert (find_partner(earlier), find_partner(later)) == (later, earlier)
    assert (scan_served_by(earlier), scan_served_by(later)) == (None, earlier)


def test_a_lone_b0_without_polarity_is_paired_by_its_name(tmp_path):
    b0, scan = (
        series(tmp_path, "dir-AP_dwi", 1),
        series(tmp_path, "dir-PA_dwi", PhaseEncodingAxis="j"),
    )
    assert (find_partner(scan), scan_served_by(b0), scan_served_by(scan)) == (b0, scan, None)
    assert load_reversed([ScanFile(b0)], scan, load_grid(scan)).axis == 1


@pytest.mark.parametrize(
    ("sidecar", "used"),
    [
        ({"IntendedFor": "bids::sub-1/dwi/sub-1_dwi.nii"}, True),
        ({"B0FieldIdentifier": "field"}, True),
        ({"IntendedFor": ["func/sub-1_bold.nii"]}, False),
        ({"PhaseEncodingDirection": "i"}, False),
    ],
)
def test_a_field_map_is_used_if_it_is_reversed_and_meant_for_the_scan(tmp_path, sidecar, used):
    scan = series(tmp_path, "dwi", PhaseEncodingDirection="j-", B0FieldSource="field")
    other = series(tmp_path, "dir-PA_epi", 1, **{"PhaseEncodingDirection": "j"} | sidecar)
    assert find_partner(scan) == (other if used else None)


def test_a_named_partner_of_the_same_polarity_is_refused(tmp_path):
    scan, other = (series(tmp_path, f"run-{n}_dwi", PhaseEncodingDirection="j") for n in (1, 2))
    assert find_partner(scan) is None
    with pytest.raises(InputError, match="not the reverse"):
        track(scan, reverse=other)
