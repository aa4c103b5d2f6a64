"""An ensemble run from files to files, and the writing that the panel shares."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fibseg._base.errors import InputError
from fibseg._base.progress import report
from fibseg.data.links import Links
from fibseg.ensemble.plots import new_axes
from fibseg.io.atomic import staged_file, staged_folder
from fibseg.io.label_images import LabelImages, check_output, is_label_image, save_label_image
from fibseg.io.links import load_links, save_links
from fibseg.io.tables import write_table
from fibseg.workflow.ensemble_inputs import load_problem
from fibseg.workflow.ensemble_run import Plan, Run, run_ensemble

_PLOT_NAMES = ("partition_map.png", "coassociation.png")


def combine_files(
    inputs: Sequence[Path],
    out: Path,
    plan: Plan,
    *,
    links: Path | None = None,
    truth: str | None = None,
    plots: Path | None = None,
    save_partitions: Path | None = None,
    is_data: bool | None = None,
    header: bool | None = None,
) -> Run:
    """Do what ``fibseg ensemble`` does. Asking for generation says that the table is data."""
    taken = [Path(path).resolve() for path in (*inputs, links, truth) if path]
    for target in filter(None, (out, save_partitions)):
        if target.resolve() in taken:
            raise InputError(
                f"{target}: is in use as another file of this run; choose another name"
            )
        taken.append(target.resolve())
    generates = bool(plan.generation or save_partitions)
    if generates and is_data is None:
        is_data = True
    problem = load_problem(inputs, is_data=is_data, header=header, truth=truth)
    if generates and not problem.needs_generation:
        raise InputError(f"{inputs[0]}: is no data table; leave out the options for generating")
    if problem.segmentations:
        check_output(problem.segmentations, out)
    elif is_label_image(out) or out.suffix.lower() in (".npy", ".mat"):
        raise InputError(f"{out}: the result is a text table; name it *.csv")
    if links:
        noun = "pixel" if problem.is_image else "object"
        plan = replace(plan, links=load_links(links, problem.count, noun=noun))
    with ExitStack() as staged:
        result = staged.enter_context(staged_file(out))
        members = save_partitions and staged.enter_context(staged_file(save_partitions))
        pictures = plots and staged.enter_context(staged_folder(plots))
        try:
            run = run_ensemble(problem, plan, plots=bool(plots))
        except InputError as error:
            cause = str(error).replace("n_clusters", "--clusters")
            raise InputError(f"{inputs[0]}: {cause}") from error
        record = Record(run, run.labels, problem.segmentations)
        _write_labels(record, result)
        if members:
            _write_partitions(record, members)
        if pictures:
            _write_plots(run, pictures)
    return run


@dataclass(frozen=True, eq=False)
class Record:
    """A run that is kept. ``like`` tells how an image is stored. For fibers, ``labels`` has one for
    each, and the run's rows are the ``fibers``."""

    run: Run
    labels: np.ndarray
    like: LabelImages | None = None
    fibers: np.ndarray | None = None


def export_runs(records: Sequence[Record], path: Path) -> Path:
    """Write the table of runs, and beside it a folder of each run's files. Return the folder."""
    rows = [
        {"Run": number, **_settings(record.run), **record.run.measures}
        for number, record in enumerate(records, 1)
    ]
    header = list(dict.fromkeys(key for row in rows for key in row))
    folder = path.with_name(f"{path.stem}_files")
    with staged_file(path) as table, staged_folder(folder) as files:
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


def _write_labels(record: Record, path: Path) -> None:
    if record.like is None:
        noun = "object" if record.fibers is None else "fiber"
        write_table(path, (noun, "label"), enumerate(record.labels.tolist()))
    else:
        save_label_image(record.labels, record.like, path)


def _write_partitions(record: Record, path: Path) -> None:
    table = record.run.partitions
    header = [f"partition_{number}" for number in range(table.shape[1])]
    if record.fibers is not None:
        table, header = np.c_[record.fibers, table], ["fiber", *header]
    write_table(path, header, table.tolist())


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
