"""What the commands do, as Python functions."""

from typing import Any

from fibseg.case import Segmentation
from fibseg.data.fibers import Fibers
from fibseg.io.images import PathLike
from fibseg.workflow.pipeline import run_fibers, run_scan, split_options


def segment(fibers: Fibers | PathLike, out: PathLike, **options: Any) -> Segmentation:
    """Do what ``fibseg segment`` does, for fibers, a tractogram or a case file."""
    return run_fibers(fibers, out, *split_options(options))


def run(dwi: PathLike, out: PathLike, **options: Any) -> Segmentation:
    """Do what ``fibseg run`` does."""
    return run_scan(dwi, out, *split_options(options))
