"""The shared checks `cut` and `push`, on scans and tracts on which no constant was chosen."""

import runpy

from benchmarks._common import data_folder, print_table

DAMAGED = {
    "toshiba_ortho_12dir": "CST_R",
    "siemens_xa30_20dir": "AF_R",
    "philips_15dir": "IFOF_R",
    "toshiba_oblique_12dir": "OR_L",
}


def main() -> None:
    check, rows = runpy.run_path(str(data_folder().parent / "checks" / "tracts.py")), []
    for name, code in DAMAGED.items():
        scan = data_folder() / "dwi" / name / "dwi.nii.gz"
        tracts = check["find"](scan)
        pushed = (f"{dice:.2f}" for dice in check["push"](scan, tracts, code))
        rows.append((name, f"`{code}`", *check["cut"](scan, tracts, code), *pushed))
    cut = ("Status after the cut", "Parts shown", "Fibers across")
    print_table(("Scan", "Tract", *cut, "Dice, moved", "Dice, unmoved"), rows)


if __name__ == "__main__":
    main()
