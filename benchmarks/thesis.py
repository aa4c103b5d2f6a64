"""Rebuild the tables of Abdala's thesis and the comparison on Singh and others' SDP poster.

Prints Markdown; the thesis's own figure follows ours in brackets.
"""

import argparse
import json
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import track

from benchmarks import _thesis_runs as runs
from benchmarks._common import data_folder, print_table
from fibseg import FibsegWarning
from fibseg_samples.toys import TOYS

Results = dict[str, runs.Figures]
_LINES = Path(__file__).with_name("thesis_printed.txt").read_text().splitlines()
PRINTED = {(t, name): row for t, name, *row in (x.split() for x in _LINES if x[0] != "#")}


@dataclass
class Runner:
    cache: Path | None
    repeats: int

    def __call__(self, experiment: runs.Experiment, names: Sequence[str], seeds: int) -> Results:
        """Return each set's figures, averaged over the seeds."""
        results = {}
        for name in track(names, experiment.__name__, console=Console(stderr=True), transient=True):
            found = [self._once(experiment, name, seed) for seed in range(seeds * self.repeats)]
            results[name] = {key: float(np.mean([one[key] for one in found])) for key in found[0]}
        return results

    def _once(self, experiment: runs.Experiment, name: str, seed: int) -> runs.Figures:
        if self.cache is None:
            return experiment(name, seed)
        path = self.cache / f"{experiment.__name__}-{name}-{seed}.json"
        if not path.exists():
            self.cache.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(experiment(name, seed)))
        return json.loads(path.read_text())


def _show(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"### {title}\n")
    print_table(header, rows)


def _beside(table: str, title: str, columns: dict[str, str], results: Results, digits: int) -> None:
    names = [name for name in results if (table, name) in PRINTED]
    ours = np.array([[results[name][key] for key in columns.values()] for name in names])
    theirs = np.array([PRINTED[table, name] for name in names], float)
    rows = zip([*names, "**Mean**"], [*ours, ours.mean(0)], [*theirs, theirs.mean(0)], strict=True)
    _show(
        f"Table {table}: {title}",
        ["Set", *columns],
        [
            [name, *(f"{x:.{digits}f} ({y:.{digits}f})" for x, y in zip(a, b, strict=True))]
            for name, a, b in rows
        ],
    )


def _defaults(run: Runner, uci: list[str]) -> None:
    results = run(runs.defaults, uci, 3)
    methods = [key[6:] for key in results[uci[0]] if key.startswith("error ")]
    mean = {key: np.mean([results[name][key] for name in uci]) for key in results[uci[0]]}
    _show(
        "The default recipe, by method",
        ["Method", "Mean error, %", "Mean adjusted Rand"],
        [
            [method, f"{mean[f'error {method}']:.1f}", f"{mean[f'ari {method}']:.3f}"]
            for method in sorted(methods, key=lambda method: mean[f"error {method}"])
        ],
    )
    rows = []
    for name, found in results.items():
        errors = [found[f"error {method}"] for method in ("auto", "k-means", "one cluster")]
        rows.append([*errors, *(float(PRINTED["4.6", name][column]) for column in (3, 7))])
    _show(
        "The default recipe, by set: error in %",
        ["Set", "auto", "k-means", "One cluster", "Thesis EAC-AL", "Thesis RWfix"],
        [
            [name, *(f"{value:.1f}" for value in row)]
            for name, row in zip([*uci, "**Mean**"], [*rows, np.mean(rows, axis=0)], strict=True)
        ],
    )


def _schemes(run: Runner, uci: list[str]) -> None:
    results, names = run(runs.schemes, [*uci, *TOYS], 4), list(runs.COLUMNS)
    for table, sets, columns, measure in (
        ("4.5", "UCI", names[:-1], "vi"),
        ("4.6", "UCI", names[:-1], "error"),
        ("7.1", "toy", names[2:], "vi"),
        ("7.2", "toy", names[2:], "error"),
        ("7.3", "UCI", names[2:], "vi"),
        ("7.4", "UCI", names[2:], "error"),
    ):
        title, digits = ("VI to the truth", 2) if measure == "vi" else ("error in %", 1)
        keys = {column: f"{measure} {column}" for column in columns}
        _beside(table, f"{title}, {sets} sets", keys, results, digits)


def _bounds(run: Runner, _: list[str]) -> None:
    results = run(runs.bounds, [name for table, name in PRINTED if table == "5.1"], 10)
    header = ["Set", *(f"{m} {part}" for m in runs.METRICS for part in ("SoD", "Γ", "Δ′ %"))]

    def deviations(table: str, kind: str, column: str) -> None:
        rows = []
        for name, found in results.items():
            row, printed = [name], PRINTED.get((table, name))
            for place, metric in enumerate(runs.METRICS):
                total, bound = found[f"{kind} {metric} {column}"], found[f"{kind} {metric}"]
                gap = f"{max(0, 100 - 100 * bound / total) if total else 0:.1f}"
                digits = 0 if metric == "mirkin" else 2
                row += [f"{total:.{digits}f}", f"{bound:.{digits}f}"]
                row.append(f"{gap} ({printed[place]})" if printed else gap)
            rows.append(row)
        title = f"{column} against the {'weighted ' * (kind == 'weighted')}LP bound"
        _show(f"Table {table}: {title}" if table else title, header, rows)

    for table, column in (("5.1", "RW"), ("5.2", "EAC-SL"), ("5.3", "EAC-AL"), ("", "auto")):
        deviations(table, "plain", column)
    rows = []
    for name, found in results.items():
        lp, own = found["plain mirkin"], found["mirkin bound"]
        gain = f"{100 * (own - lp) / lp if lp else 0:.1f} ({PRINTED['5.4', name][0]})"
        rows.append([name, f"{lp:.0f}", f"{own:.0f}", gain])
    _show("Table 5.4: the LP and Mirkin bounds", ["Set", "Γ", "Γm", "(Γm − Γ) / Γ, %"], rows)
    for table, column in (("5.5", "RW"), ("5.6", "EAC-SL"), ("5.7", "EAC-AL")):
        deviations(table, "weighted", column)


def _links(run: Runner, uci: list[str]) -> None:
    results, rows = run(runs.links, uci, 3), []
    for table, step in (("9.4", "the generation"), ("9.5", "the consensus"), ("9.6", "both steps")):
        columns = {"CE": "CE", "cop-KM": "cop-KM"} | {c: f"{table} {c}" for c in runs.LINKED}
        _beside(table, f"error in %, links in {step}", columns, results, 1)
        broken = [[found[f"{table} {c} broken"] for c in runs.LINKED] for found in results.values()]
        rows.append([step, *(f"{share:.1f}" for share in np.mean(broken, axis=0))])
    _show("Links broken, mean %", ["Links in", *runs.LINKED], rows)


def _poster(run: Runner, _: list[str]) -> None:
    results = run(runs.poster, ["iris", "soybean-small", "wine"], 5)
    _show(
        "The poster's comparison: error in % / ANMI",
        ["Set", "Best member", "Mean member", "Worst member", *runs.POSTER],
        [
            [name]
            + [f"{found[member]:.1f}" for member in ("best", "mean", "worst")]
            + [f"{found[method]:.1f} / {found[f'anmi {method}']:.3f}" for method in runs.POSTER]
            for name, found in results.items()
        ],
    )


PARTS = {
    "defaults": _defaults,
    "schemes": _schemes,
    "bounds": _bounds,
    "links": _links,
    "poster": _poster,
}


def main(arguments: Sequence[str] | None = ()) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.thesis", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--cache", type=Path, help="folder to keep results in and resume from")
    parser.add_argument("--repeats", type=int, default=1, help="multiplies the number of seeds")
    options = parser.parse_args(arguments)
    uci = sorted(path.stem for path in (data_folder() / "uci").glob("*.csv"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FibsegWarning)
        for part in options.only:
            PARTS[part](Runner(options.cache, options.repeats), uci)


if __name__ == "__main__":
    main(None)
