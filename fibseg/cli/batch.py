"""``fibseg batch``."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fibseg._base.errors import InputError
from fibseg.cli._options import flags, given, out_option
from fibseg.cli._terminal import progress_bar, say
from fibseg.pipeline.recipe import SETTINGS
from fibseg.results.kinds import ON_REQUEST

if TYPE_CHECKING:
    from fibseg.study.running.records import Outcome

_PATH = click.Path(path_type=Path)


@click.command("batch", short_help="Track, segment and measure every scan of a study.")
@click.argument("folder", type=_PATH)
@out_option
@click.option(
    "--subject",
    "subjects",
    multiple=True,
    metavar="LABEL",
    help="Only this subject, who keeps the overrides that are given with it. Repeatable.",
)
@click.option("--tracts", is_flag=True, help="Find the atlas's named tracts in every scan.")
@click.option(
    "--atlas",
    type=_PATH,
    metavar="FILE",
    help="Find the tracts of this atlas, named case or labelled tractogram.",
)
@click.option("--only", metavar="CODE,...", help="Seek only these; fibseg atlas lists the codes.")
@click.option("--like", type=_PATH, metavar="CASE", help="Find this case's named bundles in all.")
@click.option(
    "--min-confidence",
    type=float,
    metavar="C",
    help="With --like, report a bundle missing below this.  [default: 0.5]",
)
@click.option(
    "--map",
    "maps",
    multiple=True,
    metavar="NAME=PATTERN",
    help="Measure each scan's own map, such as ndi=noddi/sub-{subject}/ndi.nii.gz. Repeatable.",
)
@click.option("--plan", metavar="CODE,...|all", help="The tracts that lead each scan's report.")
@click.option("--verdicts", type=_PATH, metavar="CSV", help="Add the verdicts that the page saved.")
@click.option("--series", metavar="N", help="Take only this series of each DICOM study.")
@click.option(
    "--reverse",
    metavar="N|PATTERN|auto|none",
    help="Each scan's series of reversed phase encoding.  [default: auto]",
)
@click.option(
    "--anatomy",
    metavar="N|PATTERN|auto|none",
    help="Each scan's T1 or other image, to be aligned.  [default: that of a DICOM study]",
)
@click.option("--aligned", is_flag=True, default=None, help="The anatomy lies on the scan already.")
@click.option(
    "--trust-anatomy",
    is_flag=True,
    default=None,
    help="Use an anatomy that fits no better than another person's would.",
)
@click.option(
    "--anonymous/--no-anonymous",
    default=True,
    help="Leave the patients out of all results but DICOM.  [default: anonymous]",
)
@click.option(
    "--keep-column",
    "keep_columns",
    multiple=True,
    metavar="NAME",
    help="Keep this column of participants.tsv, although it could identify people. Repeatable.",
)
@click.option("--settings", type=_PATH, metavar="TOML", help="Settings; flags win over them.")
@click.option("--dry-run", is_flag=True, help="List what would be done, and write nothing.")
@click.option(
    "--jobs",
    type=click.IntRange(min=1),
    metavar="N",
    help="Scans at a time, as far as memory allows.  [default: one a core]",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
@flags(SETTINGS)
@click.option(
    "--space",
    type=click.Choice(["ras", "lps", "unknown"], case_sensitive=False),
    help="The axes of VTK files that do not state them.",
)
@click.option("--reference", type=_PATH, metavar="NIFTI", help="The image of all tractograms.")
@click.option(
    "--export",
    type=click.Choice([*ON_REQUEST, "afq"]),
    multiple=True,
    help="Also write a file for each bundle, DICOM, or the table for pyAFQ's tools. Repeatable.",
)
@click.option(
    "--out-space",
    type=click.Choice(["ras", "lps"], case_sensitive=False),
    help="The axes of exported VTK files; MITK needs lps.  [default: ras]",
)
@click.option("--no-pictures", is_flag=True, help="Draw nothing in 3D.")
def command(folder: Path, out: Path, no_pictures: bool, **options: Any) -> int:
    """Do what run does for every scan in FOLDER: a BIDS dataset, DICOM studies, or other files.

    A second run redoes only what is missing or changed, and keeps corrected cases. The exit
    status is 1 if a scan failed.
    """
    settings = given({name: options.pop(name) for name in SETTINGS})
    options["maps"] = _patterns(options["maps"])
    with progress_bar():
        from fibseg.study.runner import run_study
        from fibseg.study.study_folder import PAGE

        listener = _list if options["dry_run"] else _tell
        outcomes = run_study(folder, out, listener, pictures=not no_pictures, **options, **settings)
    counts = Counter(outcome.status for outcome in outcomes)
    tally = ", ".join(f"{count} {status}" for status, count in counts.items())
    page = click.format_filename(out / PAGE)
    click.echo(f"{tally}; " + ("nothing was written" if options["dry_run"] else f"read {page}"))
    return int("failed" in counts)


def _patterns(texts: tuple[str, ...]) -> dict[str, str]:
    patterns: dict[str, str] = {}
    for name, _, pattern in (text.partition("=") for text in texts):
        if not (name and pattern) or name in patterns:
            raise InputError(
                f"--map takes NAME=PATTERN, with another name for each map, not {name!r}"
            )
        patterns[name] = pattern
    return patterns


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
