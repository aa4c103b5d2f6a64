"""Which images pass as the patient's own: one head's in several forms, and other people's."""

import numpy as np
from scipy import ndimage

from benchmarks._common import data_folder, print_table
from fibseg import InputError, Volume
from fibseg.diffusion.align import align_rigid
from fibseg.io.dicom import open_study
from fibseg.io.images import load_volume
from tests.scans import other_contrast, real

OTHERS = ("philips_15dir", "philips_32dir", "siemens_sagittal_20dir", "toshiba_ortho_12dir")


def main() -> None:
    data = data_folder()
    with open_study(data / "dicom/siemens_xa30_study.zip") as study:
        t1 = study.volume(study.get("5"))
    scan, mask, _ = real(data, "siemens_xa30_20dir")
    own = forms_of(t1, mask.resampled(t1.grid).data > 0.5)
    thick = ndimage.uniform_filter1d(scan.b0.data.astype(np.float32), 2, axis=2)[:, :, ::2]
    b0s = scan.b0, Volume(thick, scan.b0.affine @ np.diag([1, 1, 2, 1]))
    strangers = [real(data, name)[0].b0 for name in OTHERS]
    rows = [(form, passes(image, b0s), passes(image, strangers)) for form, image in own.items()]
    glioma = load_volume(data / "glioma/t1_contrast.nii.gz")
    flair = load_volume(data / "glioma/flair.nii.gz")
    rows += [("A glioma's real contrast T1", passes(glioma, [flair]), passes(glioma, strangers))]
    print_table(["Image", "Passes for its own head", "Passes for another's"], rows)


def forms_of(t1: Volume, brain: np.ndarray) -> dict[str, Volume]:
    places = t1.grid.to_world(np.moveaxis(np.indices(t1.grid.shape), 0, -1))
    rays = places - places[brain].mean(axis=0) - [28, 20, 15]
    radii, white = np.linalg.norm(rays, axis=-1), np.percentile(t1.data[brain], 80)
    # The brain sinks by up to 6 mm toward a cavity of 48 mm.
    sunk = places + rays * (6 * np.exp(-((radii / 45) ** 2)) / np.maximum(radii, 1))[..., None]
    operated = np.nan_to_num(t1.sample(sunk.reshape(-1, 3))).reshape(radii.shape)
    operated[(radii < 24) & brain] = 0.15 * white
    values = {"T1": t1.data, "T1 after surgery": operated}
    values |= {form.upper(): other_contrast(t1, brain, form) for form in ("t2", "flair", "ct")}
    return {form: Volume(each.astype(np.float32), t1.affine) for form, each in values.items()}


def passes(image: Volume, scans) -> str:
    count = 0
    for scan in scans:
        try:
            align_rigid(image, scan)
        except InputError:
            continue
        count += 1
    return f"{count} of {len(scans)}"


if __name__ == "__main__":
    main()
