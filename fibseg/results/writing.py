"""What can be chosen about a command's results. Light to import: the command line reads it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from fibseg._base.options import declared_in, option
from fibseg.results.kinds import ON_REQUEST

if TYPE_CHECKING:
    from fibseg.case import Segmentation
    from fibseg.io.output_folder import OutputFolder
    from fibseg.results.comparison import Controls


@dataclass(frozen=True)
class Review:
    """What a study's report shows of the study: a link to its page, and what was rejected there.

    ``rejected`` holds a note by the tract's name. That of the whole scan is empty.
    """

    page: str
    rejected: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class Writing:
    """What is written of a case, beside its tables, report and file.

    ``prepare`` may change the case before anything is written, and ``finish`` may add results.
    """

    export: str | Iterable[str] = option(
        (),
        "Also write a file for each bundle, the links, the lesions, the viewer or DICOM.",
        stage="write",
        takes=ON_REQUEST,
        repeats=True,
    )
    out_space: Literal["ras", "lps"] = option(
        "ras",
        "The axes of exported VTK files; MITK needs lps.",
        stage="write",
        takes=("ras", "lps"),
    )
    pictures: bool = option(True, "Draw the 3D pictures.", stage="write", flag="--no-pictures")
    controls: Controls | None = option(
        None,
        "The results of a finished study; the report draws the tracts over their band.",
        stage="write",
        takes=Path,
        metavar="DIR",
        annotation="PathLike | None",
    )
    controls_where: str | None = option(
        None,
        "Who the controls are, as COLUMN=VALUE of participants.tsv.",
        stage="write",
        metavar="COLUMN=VALUE",
        usual="those whom it calls so, or all",
    )
    prefix: str = ""
    review: Review | None = None
    prepare: Callable[[Segmentation], object] | None = None
    finish: Callable[[Segmentation, OutputFolder], object] | None = None


WRITING_OPTIONS = declared_in(Writing)
