"""An ensemble run from files to files, and the writing that the panel shares."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg._base.progress import report
from fibseg.data.links import Links
from fibseg.ensemble.plots import new_axes
from fibseg.io.atomic import staged_file
from fibseg.io.label_images import LabelImages, check_output, is_label_image, save_label_image
from fibseg.io.links import load_links, save_links
from fibseg.io.output_folder import OutputFolder, output_folder
from fibseg.io.tables import write_table
from fibseg.pipeline.ensemble.inputs import load_problem
from fibseg.pipeline.ensemble.run import Run, RunPlan, run_ensemble

_PLOT_NAMES = ("partition_map.png", "coassociation.png")
_RUN_FILE = re.compile(r"run\d+_(labels|links|partitions|partition_map|coassociation)\.[a-z.]+")


def combine_files(
    inputs: Sequence[Path],
    out: Path,
    plan: RunPlan,
    *,
    links: Path | None = None,
    truth: str | None = None,
    plots: Path | None = None,
    save_partitions: Path | None = None,
    **facts: Any,
) -> Run:
    """Do what ``fibseg ensemble`` does. ``facts`` tell how to read a table, as for `load_problem`.

    Asking for generation, or for a way with empty cells, says that the table is data.
    """
    sources = [Path(path) for path in (*inputs, links, truth) if path and Path(path).is_file()]
    pictured = [plots / name for name in _PLOT_NAMES] if plots else []
    _check_targets([*filter(None, (out, save_partitions)), *pictured], sources)
    generates = bool(plan.generation or save_partitions)
    if facts.get("is_data") is None and (generates or facts.get("missing", "refuse") != "refuse"):
        facts["is_data"] = True
    problem = load_problem(inputs, truth=truth, **facts)
    if generates and not problem.needs_generation:
        raise InputError(
            "is no data table", about=inputs[0], way_out="leave out the options for generating"
        )
    if problem.segmentations:
        check_output(problem.segmentations, out)
    elif is_label_image(out) or out.suffix.lower() in (".npy", ".mat"):
        raise InputError("the result is a text table", about=out, way_out="name it *.csv")
    if links:
        noun = "pixel" if problem.is_image else "object"
        plan = replace(plan, links=load_links(links, problem.count, noun=noun))
    with ExitStack() as staged:
        result = staged.enter_context(staged_file(out, sources=sources))
        members = save_partitions and staged.enter_context(
            staged_file(save_partitions, sources=sources)
        )
        if pictures := plots and staged.enter_context(_results_folder(plots, sources)):
            pictures.check(_PLOT_NAMES)
        try:
            run = run_ensemble(problem, plan, plots=bool(plots))
        except InputError as error:
            cause = str(error).replace("n_clusters", "--clusters")
            raise InputError(f"{inputs[0]}: {cause}") from error
        record = KeptRun(run, run.labels, problem.segmentations)
        _write_labels(record, result)
        if members:
            _write_partitions(record, members)
        if pictures:
            _write_plots(run, pictures.scratch)
    return run


@contextmanager
def _results_folder(folder: Path, sources: Sequence[Path]) -> Iterator[OutputFolder]:
    """The list of our files has a name of its own, as the folder may hold a scan's results too."""
    with output_folder(folder, prefix="ensemble_") as output:
        output.inputs += sources
        yield output


def _check_targets(targets: Sequence[Path], sources: Sequence[Path]) -> None:
    """Refuse to write over an input, or to write two results to one file."""
    for place, target in enumerate(targets):
        twice = target.resolve() in [other.resolve() for other in targets[:place]]
        if twice or (target.exists() and any(s.exists() and target.samefile(s) for s in sources)):
            raise InputError(
                "is in use as another file of this run",
                about=target,
                way_out="choose another name",
                kind=Kind.WOULD_LOSE_WORK,
            )


@dataclass(frozen=True, eq=False)
class KeptRun:
    """A run that is kept. ``like`` tells how an image is stored. For fibers, ``labels`` has one for
    each, and the run's rows are the ``fibers``."""

    run: Run
    labels: np.ndarray
    like: LabelImages | None = None
    fibers: np.ndarray | None = None


def export_runs(records: Sequence[KeptRun], path: Path) -> Path:
    """Write the table of runs, and beside it a folder of each run's files. Return the folder."""
    rows = [
        {"Run": number, **_settings(record.run), **record.run.measures}
        for number, record in enumerate(records, 1)
    ]
    header = list(dict.fromkeys(key for row in rows for key in row))
    folder = path.with_name(f"{path.stem}_files")
    sources = [source for record in records for source in record.run.problem.sources]
    _check_targets([path], sources)
    with (
        staged_file(path, sources=sources) as table,
        _results_folder(folder, sources) as output,
    ):
        files = output.scratch
        output.outdates = lambda name: bool(_RUN_FILE.fullmatch(name))
        write_table(table, header, ([row.get(key) for key in header] for row in rows))
        for number, record in enumerate(records, 1):
            report("Exporting", (number - 1) / len(records))
            run, like, prefix = record.run, record.like, f"run{number}_"
            suffix = ".csv" if like is None else ".nii.gz" if like.grid else ".png"
            _write_labels(record, files / f"{prefix}labels{suffix}")
            _write_plots(run, files, prefix)
            if like is None:
                _write_partitions(record, files / f"{prefix}partitions.csv")
            if links := run.plan.links:
                if record.fibers is not None:
                    links = Links.from_pairs(record.fibers[links.must], record.fibers[links.cannot])
                save_links(links, files / f"{prefix}links.csv")
    return folder


def _write_labels(record: KeptRun, path: Path) -> None:
    if record.like is not None:
        save_label_image(record.labels, record.like, path)
        return
    count, run = len(record.labels), record.run
    if record.fibers is None:
        _write_columns(path, {"object": range(count), "label": record.labels, **run.columns}, run)
    else:  # only the sampled fibers have a stability
        stability = np.full(count, np.nan)
        stability[record.fibers] = run.columns["stability"]
        columns = {"fiber": range(count), "label": record.labels, "stability": stability}
        _write_columns(path, columns, run)


def _write_partitions(record: KeptRun, path: Path) -> None:
    columns = {} if record.fibers is None else {"fiber": record.fibers}
    columns |= {f"partition_{n}": labels for n, labels in enumerate(record.run.partitions.T)}
    _write_columns(path, columns, record.run)


def _write_columns(path: Path, columns: dict[str, Any], run: Run) -> None:
    """Write our columns, and after them the input's identifiers."""
    for name, cells in run.problem.identifiers.items():
        columns[f"input_{name}" if name.casefold() in columns else name] = cells
    values = (v.tolist() if isinstance(v, np.ndarray) else v for v in columns.values())
    write_table(path, list(columns), zip(*values, strict=True))


def _write_plots(run: Run, folder: Path, prefix: str = "") -> None:
    """Write into a staged folder."""
    for plot, name in zip(run.plots, _PLOT_NAMES, strict=True):
        figure = plot.draw(new_axes()).get_figure(root=True)
        assert figure is not None
        figure.savefig(folder / f"{prefix}{name}", dpi=150)


def _settings(run: Run) -> dict[str, object]:
    plan = run.plan
    return {
        "Input": run.problem.name,
        "Partitions": run.partitions.shape[1],
        "Generation": " ".join(f"{key}={value}" for key, value in plan.generation.items()),
        "Method": plan.method,
        "Options": " ".join(f"{key}={value}" for key, value in plan.options.items()),
        "Clusters asked": plan.n_clusters,
        "Links": len(plan.links),
        "Metric": plan.metric,
        "Seed": plan.seed,
        "Seconds": round(run.seconds, 2),
        "Notes": "; ".join(run.notes),
    }
