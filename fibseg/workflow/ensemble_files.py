"""An ensemble run from files to files, and the writing that the panel shares."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from fibseg._base.errors import InputError
from fibseg.ensemble._plots import new_axes
from fibseg.io.atomic import staged_file, staged_folder
from fibseg.io.label_images import LabelImages, check_output, is_label_image, save_label_image
from fibseg.io.links import load_links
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
        write_labels(run.labels, result, problem.segmentations)
        if members:
            write_partitions(run, members)
        if pictures:
            write_plots(run, pictures)
    return run


def write_labels(labels: np.ndarray, path: Path, like: LabelImages | None = None) -> None:
    if like is None:
        write_table(path, ("object", "label"), enumerate(labels.tolist()))
    else:
        save_label_image(labels, like, path)


def write_partitions(run: Run, path: Path) -> None:
    header = [f"partition_{number}" for number in range(run.partitions.shape[1])]
    write_table(path, header, run.partitions.tolist())


def write_plots(run: Run, folder: Path, prefix: str = "") -> None:
    """Write into a staged folder."""
    for plot, name in zip(run.plots or (), _PLOT_NAMES, strict=True):
        figure = plot.draw(new_axes()).get_figure(root=True)
        assert figure is not None
        figure.savefig(folder / f"{prefix}{name}", dpi=150)


def write_runs(runs: Sequence[tuple[int, Run]], path: Path) -> None:
    """Write one row for each numbered run, with all that it takes to repeat it."""
    rows = [{"Run": number, **_settings(run), **run.measures} for number, run in runs]
    header = list(dict.fromkeys(key for row in rows for key in row))
    write_table(path, header, ([row.get(key) for key in header] for row in rows))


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
