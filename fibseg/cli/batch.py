"""``fibseg batch``."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fibseg.cli._segment_options import out_option, pop_segment, segment_options
from fibseg.cli._terminal import progress_bar, say
from fibseg.cli._tracking_options import pop_tracking, tracking_options
from fibseg.workflow.kinds import BUNDLE_FILES

if TYPE_CHECKING:
    from fibseg.workflow.batch.records import Outcome

_PATH = click.Path(path_type=Path)


@click.command("batch", short_help="Track, segment and measure every scan of a study.")
@click.argument("folder", type=_PATH)
@out_option
@click.option(
    "--subject", "subjects", multiple=True, metavar="LABEL", help="Only this subject. Repeatable."
)
@click.option("--like", type=_PATH, metavar="CASE", help="Find this case's named bundles in all.")
@click.option(
    "--min-confidence",
    type=float,
    metavar="C",
    help="With --like, report a bundle missing below this. 0.85 names no doubtful one.  "
    "[default: 0.5]",
)
@click.option("--settings", type=_PATH, metavar="TOML", help="Settings; flags win over them.")
@click.option("--dry-run", is_flag=True, help="List what would be done, and write nothing.")
@click.option(
    "--jobs",
    type=click.IntRange(min=1),
    metavar="N",
    help="Scans at a time.  [default: one a core, as far as memory allows]",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
@tracking_options
@segment_options
@click.option(
    "--space",
    type=click.Choice(["ras", "lps", "unknown"], case_sensitive=False),
    help="The axes of VTK files that do not state them.",
)
@click.option("--reference", type=_PATH, metavar="NIFTI", help="The image of all tractograms.")
@click.option(
    "--export",
    type=click.Choice(BUNDLE_FILES),
    multiple=True,
    help="Also write a file of this kind for each bundle. Repeatable.",
)
@click.option("--no-pictures", is_flag=True, help="Draw nothing in 3D.")
def command(folder: Path, out: Path, no_pictures: bool, **options: Any) -> int:
    """Do what run does for every scan in FOLDER: a BIDS dataset, or any scans or tractograms.

    A second run redoes only what is missing or changed, and keeps corrected cases. The exit
    status is 1 if a scan failed.
    """
    settings = pop_tracking(options) | pop_segment(options)
    with progress_bar():
        from fibseg.workflow.batch.runner import run_study
        from fibseg.workflow.batch.summary import PAGE

        listener = _list if options["dry_run"] else _tell
        outcomes = run_study(folder, out, listener, pictures=not no_pictures, **options, **settings)
    counts = Counter(outcome.status for outcome in outcomes)
    tally = ", ".join(f"{count} {status}" for status, count in counts.items())
    page = click.format_filename(out / PAGE)
    click.echo(f"{tally}; " + ("nothing was written" if options["dry_run"] else f"read {page}"))
    return int("failed" in counts)


def _list(outcome: Outcome, *_: int) -> None:
    status = outcome.status.replace("failed", "would fail")
    reason = f" ({outcome.message})" if outcome.message else ""
    print(click.format_filename(f"{outcome.name}: {status}{reason}: {outcome.source}"))


def _tell(outcome: Outcome, done: int, total: int) -> None:
    # print, not click.echo: the progress bar makes room for it.
    print(f"[{done}/{total}] {outcome.name}: {outcome.status}", flush=True)
    if outcome.status == "failed":
        source = "" if outcome.source.name in outcome.message else f"{outcome.source}: "
        say("error", f"{outcome.name}: {source}{outcome.message}")
    for message in outcome.warnings:
        say("warning", f"{outcome.name}: {message}")
