"""The shared checks `cut` and `push`, on other tracts than those on which constants were chosen."""

import runpy

from benchmarks._common import data_folder, print_table

DAMAGED = {
    "siemens_xa30_20dir": "CST_R",
    "philips_32dir": "AF_R",
    "siemens_sagittal_20dir": "CST_R",
    "philips_15dir": "IFOF_R",
    "toshiba_oblique_12dir": "OR_L",
}


def main() -> None:
    check, rows = runpy.run_path(str(data_folder().parent / "checks" / "tracts.py")), []
    for name, code in DAMAGED.items():
        scan = data_folder() / "dwi" / name / "dwi.nii.gz"
        tracts, pushed = check["find"](scan), ["", ""]
        if "12dir" not in name:  # the push fits 15 harmonics to each voxel's signal
            pushed = [f"{dice:.2f}" for dice in check["push"](scan, tracts, code)]
        rows.append((name, f"`{code}`", *check["cut"](scan, tracts, code), *pushed))
    cut = ("Status after the cut", "Parts shown", "Fibers across")
    print_table(("Scan", "Tract", *cut, "Dice, moved", "Dice, unmoved"), rows)


if __name__ == "__main__":
    main()
