"""Simulated people against controls: false alarms, and where a planted drop in FA is found.

Give a folder to keep the study there, so that a second run measures without tracking again.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

import fibseg
from benchmarks._common import print_table
from benchmarks._people import true_course, write_person
from fibseg.study.controls import load_controls
from fibseg_samples.phantom import write_phantom

CONTROLS, PATIENTS = 15, 4
DROPS = {
    "Corticospinal tract left": 45,
    "Inferior longitudinal fasciculus right": 60,
    "Cingulum left": 35,
}


def run_study(folder):
    study, groups = folder / "study", ["control"] * CONTROLS + ["patient"] * PATIENTS
    if not (study / "participants.tsv").exists():
        write_phantom(folder / "phantom")
        for number, group in enumerate(groups):
            write_person(study, number, DROPS if group == "patient" else None)
        rows = "".join(f"sub-{number:02}\t{group}\n" for number, group in enumerate(groups))
        (study / "participants.tsv").write_text(f"participant_id\tgroup\n{rows}")
    options = {"fibers": 500, "method": "average", "pictures": False, "jobs": 1}
    return fibseg.batch(study, folder / "out", atlas=folder / "phantom/atlas.trx", **options)


def compared(outcomes, controls):
    """Yield each case's measures and comparison. Nobody counts among their own controls."""
    for outcome in outcomes:
        case = fibseg.Segmentation.load(outcome.case)
        measures = fibseg.measure(case)
        yield measures, controls.compare(case, measures)


def false_alarms(outcomes, controls):
    tracts = marked = left_out = 0
    for _, comparison in compared(outcomes, controls):
        tracts += len({label for label, _ in comparison.bands})
        marked += len({bundle.label for bundle, _, _ in comparison.marked})
        left_out += len(comparison.left_out)
    row = (len(outcomes), tracts, left_out, f"{marked} ({marked / tracts:.1%})")
    print_table(("Controls", "Tracts compared", "Not compared", "Marked"), [row])


def planted_drops(outcomes, controls):
    found = {name: [] for name in DROPS}
    for measures, comparison in compared(outcomes, controls):
        for bundle in measures.bundles:
            if bundle.name in DROPS and (band := comparison.band(bundle, "fa")):
                planted = _as_the_atlas_runs(bundle)
                lowest = np.nanargmin(bundle.profile.mean["fa"] - band.mean)
                is_marked = any(first <= planted <= last for first, last, _ in band.stretches)
                found[bundle.name].append((lowest - planted, is_marked))
    rows = [
        (name, " ".join(f"{off:+}" for off, _ in own), f"{sum(m for _, m in own)} of {PATIENTS}")
        for name, own in found.items()
    ]
    print_table(("Tract", "Lowest FA, in positions from the drop", "Marked"), rows)


def _as_the_atlas_runs(bundle):
    ours, true = bundle.profile.course, true_course(bundle.name)
    position = DROPS[bundle.name]
    return position if (ours[-1] - ours[0]) @ (true[-1] - true[0]) > 0 else 99 - position


def main():
    warnings.simplefilter("ignore", fibseg.FibsegWarning)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if sys.argv[1:] else scratch)
        outcomes, controls = run_study(folder), load_controls(folder / "out")
        false_alarms(outcomes[:CONTROLS], controls)
        planted_drops(outcomes[CONTROLS:], controls)


if __name__ == "__main__":
    main()
