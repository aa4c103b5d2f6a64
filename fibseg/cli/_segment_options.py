"""The options of every command that segments."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fibseg.cli._tracking_options import Command
from fibseg.results.kinds import EXTRAS
from fibseg.tracts.clustering.settings import DEFAULT_METHOD, METHODS
from fibseg.tracts.distance_kinds import DISTANCES

if TYPE_CHECKING:
    from fibseg.case import Segmentation

_FILE = click.Path(path_type=Path)

_SETTINGS: dict[str, dict[str, Any]] = {
    "--method": {
        "type": click.Choice(list(METHODS)),
        "help": f"How fibers are clustered.  [default: {DEFAULT_METHOD}]",
    },
    "--distance": {
        "type": click.Choice(DISTANCES),
        "help": "How the two directions of MCPD are combined.  [default: mean; min for single]",
    },
    "--threshold": {
        "type": float,
        "metavar": "MM",
        "help": "T: lower gives finer bundles.  [default: the method's own]",
    },
    "--min-size": {
        "type": float,
        "metavar": "N",
        "help": "Smaller clusters are outliers. Below 1 a share, else a count.  [default: 0.005]",
    },
    "--n-points": {
        "type": click.IntRange(min=0),
        "metavar": "N",
        "help": "Points a fiber for comparing; 0 keeps the original ones.  [default: 20]",
    },
    "--consensus": {"metavar": "NAME", "help": "The consensus function of --method ensemble."},
}

_CASE: dict[str, dict[str, Any]] = {
    "--links": {"type": _FILE, "metavar": "CSV", "help": "Links: kind,fiber_a,fiber_b."},
    "--map": {
        "multiple": True,
        "metavar": "[NAME=]NIFTI",
        "help": "A scalar image to measure in each bundle. Repeatable.",
    },
    "--lesion": {
        "type": _FILE,
        "multiple": True,
        "metavar": "MASK",
        "help": "A mask or a DICOM Segmentation to measure distances to. Repeatable.",
    },
    "--anatomy": {
        "metavar": "N|FILE|FOLDER",
        "help": "A T1 or other image to align to the scan. Masks and DICOM are made for it.",
    },
    "--aligned": {"is_flag": True, "help": "The anatomy and the lesions lie on the scan already."},
    "--split-lesion": {"is_flag": True, "help": "Make a lesion of each label of a mask."},
    "--margin": {"type": float, "metavar": "MM", "help": "A safety margin around the lesions."},
    "--name": {"help": "The case's name in the report.  [default: from the file's name]"},
    "--author": {"help": "Who is named as the report's author."},
    "--comment": {"help": "A comment for the report's first page."},
    "--controls": {
        "type": _FILE,
        "metavar": "DIR",
        "help": "The results of a finished study; the report draws the tracts over their band.",
    },
    "--controls-where": {
        "metavar": "COLUMN=VALUE",
        "help": "Who the controls are, by participants.tsv.  [default: those it calls so, or all]",
    },
    "--identity": {
        "type": _FILE,
        "metavar": "FOLDER",
        "help": "The DICOM study that DICOM results join, where the case does not know it.",
    },
    "--anonymous": {"is_flag": True, "help": "Leave the patient out of all results but DICOM."},
    "--export": {
        "type": click.Choice(EXTRAS),
        "multiple": True,
        "help": "Also write a file for each bundle, the links, lesions or DICOM. Repeatable.",
    },
    "--out-space": {
        "type": click.Choice(["ras", "lps"], case_sensitive=False),
        "help": "The axes of exported VTK files; MITK needs lps.  [default: ras]",
    },
    "--no-pictures": {"is_flag": True, "help": "Draw nothing in 3D."},
}

_STUDY: dict[str, dict[str, Any]] = {
    "--series": {"metavar": "N", "help": "The scan's number in a DICOM study; see fibseg series."},
    "--reverse": {
        "metavar": "N|FILE|auto|none",
        "help": "The series of reversed phase encoding, against distortion.  [default: auto]",
    },
}

_TRACTOGRAM: dict[str, dict[str, Any]] = {
    "--reference": {
        "type": _FILE,
        "metavar": "IMAGE",
        "help": "The image that FIBERS belongs to. Masks and density maps lie on its grid.",
    },
    "--space": {
        "type": click.Choice(["ras", "lps", "unknown"], case_sensitive=False),
        "help": "The axes of FIBERS, if its file does not state them.",
    },
    "--sample": {"type": click.IntRange(min=1), "metavar": "N", "help": "Use N fibers at random."},
    "--groups": {"is_flag": True, "help": "Make a named tract of each group, or of each file."},
}

out_option = click.option(
    "-o", "--out", required=True, type=_FILE, metavar="DIR", help="Folder for the results."
)


def segment_options(command: Command) -> Command:
    """Add an option for each setting of `Segmentation`. One that is not given arrives as None."""
    return _with(command, _SETTINGS)


def case_options(command: Command) -> Command:
    """Add what belongs to one case: its links, maps, lesions, name and further exports."""
    return _with(command, _CASE)


def study_options(command: Command) -> Command:
    """Add the options that choose a scan's series."""
    return _with(command, _STUDY)


def tractogram_options(command: Command) -> Command:
    """Add the options that say how a tractogram is read."""
    return _with(command, _TRACTOGRAM)


def pop_segment(options: dict[str, Any]) -> dict[str, Any]:
    """Take the settings out; return those given, as keywords of `Segmentation`."""
    values = {
        name: options.pop(name) for name in (flag[2:].replace("-", "_") for flag in _SETTINGS)
    }
    given = {name: value for name, value in values.items() if value is not None}
    return given | ({"n_points": None} if given.get("n_points") == 0 else {})


def pop_case(options: dict[str, Any]) -> dict[str, Any]:
    """Take the options of `case_options` out, as keywords of `fibseg.segment`."""
    from fibseg.pipeline.measuring import add_map

    maps: dict[str, Any] = {}
    for text in options.pop("map"):
        named = "=" in text and not os.path.lexists(text)
        add_map(maps, *(text.split("=", 1) if named else ("", text)))
    renamed = {"lesions": options.pop("lesion"), "pictures": not options.pop("no_pictures")}
    names = [flag[2:].replace("-", "_") for flag in _CASE]
    return {"maps": maps, **renamed} | {
        name: options.pop(name) for name in names if name in options
    }


def summary(segmentation: Segmentation, out: Path) -> str:
    bundles, outliers = len(segmentation.bundles), int((segmentation.labels < 0).sum())
    return (
        f"{len(segmentation.fibers):,} fibers: {bundles:,} bundle{'s' * (bundles != 1)} and "
        f"{outliers:,} outlier{'s' * (outliers != 1)} ({segmentation.method}, "
        f"T = {segmentation.threshold:g} mm)\n"
        f"Read {click.format_filename(out / 'report.html')}, or correct the bundles by opening "
        f"{click.format_filename(out / 'case.fibseg')} with fibseg view"
    )


def _with(command: Command, options: dict[str, dict[str, Any]]) -> Command:
    for flag, arguments in reversed(options.items()):
        command = click.option(flag, **arguments)(command)
    return command
