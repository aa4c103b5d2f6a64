"""``fibseg send``."""

from pathlib import Path

import click

from fibseg.cli._terminal import progress_bar, say


@click.command("send", short_help="Store DICOM results in a PACS.")
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--to", metavar="AET@HOST:PORT", required=True, help="The PACS.")
@click.option(
    "--from",
    "calling",
    metavar="AET",
    default="FIBSEG",
    show_default=True,
    help="The AE title by which the PACS knows this computer.",
)
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.IntRange(min=1),
    default=60,
    show_default=True,
    help="Give up once the PACS has neither taken data nor answered for this long.",
)
def command(folder: Path, to: str, calling: str, timeout: int) -> int:
    """Store every DICOM file under FOLDER in a PACS, and name each one that it did not take.

    The exit status is 1 if any file was not stored, and 2 if the PACS cannot be reached.
    """
    from fibseg.io.dicom import send

    with progress_bar():
        delivery = send(folder, to, calling=calling, timeout=timeout)
    for file, reason in delivery.refused.items():
        say("error", f"{click.format_filename(file)}: {reason}")
    total = len(delivery.stored) + len(delivery.refused)
    click.echo(f"Stored {len(delivery.stored):,} of {total:,} file{'s' * (total != 1)} in {to}")
    return 1 if delivery.refused else 0
