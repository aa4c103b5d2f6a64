"""``fibseg ensemble``."""

from pathlib import Path
from typing import Any

import click

from fibseg.cli._terminal import progress_bar

_PATH = click.Path(path_type=Path)
_SHARE = click.FloatRange(0, 1, min_open=True)
_GENERATION = ("n_partitions", "algorithms", "max_clusters", "attributes", "objects", "scale")


def _list_methods(context: click.Context, _: click.Parameter, asked: bool) -> None:
    if not asked:
        return
    from fibseg import ensemble

    for method in map(ensemble.describe, ensemble.methods()):
        traits = ["needs --clusters"] * method.needs_k + ["takes links"] * method.takes_links
        click.echo(f"{method.name:15} {'; '.join([method.summary, *traits])}")
        for option in method.options:
            click.echo(f"{'':17} {option.name}={option.default}  {option.help}")
    context.exit()


@click.command("ensemble")
@click.argument("inputs", metavar="PARTITIONS...", nargs=-1, required=True, type=_PATH)
@click.option("-o", "--out", required=True, type=_PATH, help="CSV; for images, NIfTI or PNG.")
@click.option("--method", default="auto", show_default=True, help="The consensus function.")
@click.option("--clusters", type=click.IntRange(1), metavar="K", help="Else the method chooses.")
@click.option("--links", type=_PATH, help="CSV with the columns kind,object_a,object_b.")
@click.option("--option", "options", multiple=True, metavar="NAME=VALUE", help="Of the method.")
@click.option("--weights", metavar="W,W,...", help="One for each partition.")
@click.option(
    "--metric",
    type=click.Choice(["vi", "mirkin", "van-dongen"]),
    default="vi",
    show_default=True,
    help="The distance of the measures and the bound.",
)
@click.option("--truth", metavar="COLUMN|FILE", help="True classes to compare the result with.")
@click.option("--plots", type=_PATH, metavar="DIR", help="Save the MDS map and the co-association.")
@click.option("--seed", type=click.IntRange(0), default=0, help="The random seed.")
@click.option(
    "--data/--partitions",
    "is_data",
    default=None,
    help="What the table holds. Needed where whole numbers could be either.",
)
@click.option("--header/--no-header", default=None, help="Whether its first row holds names.")
@click.option(
    "--identifier", "identifiers", multiple=True, metavar="COLUMN", help="It names the objects."
)
@click.option(
    "--measurement", "measurements", multiple=True, metavar="COLUMN", help="It is no identifier."
)
@click.option(
    "--missing",
    type=click.Choice(["refuse", "drop", "fill"]),
    default="refuse",
    help="Data: leave out a row with an empty cell, or fill it from the most similar rows.",
)
@click.option(
    "--generate", "n_partitions", type=click.IntRange(1), metavar="M", help="Data: partitions [30]."
)
@click.option("--algorithm", "algorithms", multiple=True, help="Data: may be repeated, or 'mixed'.")
@click.option("--max-clusters", type=click.IntRange(1), help="Data: their largest K [2K].")
@click.option("--attributes", type=_SHARE, help="Data: the share that each sees [0.7].")
@click.option("--objects", type=_SHARE, help="Data: the share that each labels [1].")
@click.option("--scale", help="Data: standard, range or none [standard].")
@click.option("--save-partitions", type=_PATH, metavar="CSV", help="Data: keep the partitions.")
@click.option(
    "--list-methods",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_list_methods,
    help="List the consensus functions and their options.",
)
def command(**given: Any) -> None:
    """Combine partitions into one, and measure the result.

    PARTITIONS is a table with an object a row and a partition a column (CSV, NPY, or a MATLAB file
    with EM), several label images (NIfTI or PNG), or a data table to generate partitions from.
    """
    from fibseg.pipeline.ensemble.files import combine_files
    from fibseg.pipeline.ensemble.run import RunPlan, format_measure

    plan = RunPlan(
        method=given["method"],
        n_clusters=given["clusters"],
        options=_method_options(given["method"], given["options"]),
        generation={key: given[key] for key in _GENERATION if given[key]},
        weights=_weights(given["weights"]),
        metric=given["metric"],
        seed=given["seed"],
    )
    files: tuple[str, ...] = ("links", "truth", "plots", "save_partitions", "is_data", "header")
    files += ("identifiers", "measurements", "missing")
    with progress_bar():
        run = combine_files(given["inputs"], given["out"], plan, **{k: given[k] for k in files})
    click.echo(f"{run.problem.name}: {run.problem}")
    click.echo("; ".join([f"Method: {plan.method}", f"distances: {run.plan.metric}", *run.notes]))
    for name, value in run.measures.items():
        click.echo(f"  {name:36}{format_measure(value)}")


def _method_options(method: str, pairs: tuple[str, ...]) -> dict[str, Any]:
    from fibseg import ensemble

    types = {option.name: option.type for option in ensemble.describe(method).options}
    options = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals or name not in types:
            known = ", ".join(types) or "none"
            raise click.UsageError(f"--option {pair}: write NAME=VALUE; {method} has {known}")
        options[name] = click.types.convert_type(types[name]).convert(value, None, None)
    return options


def _weights(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(weight) for weight in text.split(",")]
    except ValueError:
        raise click.UsageError(f"--weights {text}: write numbers, parted by commas") from None
