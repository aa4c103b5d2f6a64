"""Tractogram files: one module a format, behind `load_fibers` and `save_fibers`."""

from fibseg.io.tractograms._formats import (
    SUFFIXES,
    WRITTEN_SUFFIXES,
    is_tractogram,
    needs_space,
    stem_of,
    suffix_of,
)
from fibseg.io.tractograms._loading import SPACES, load_fibers, load_tractograms
from fibseg.io.tractograms._saving import WRITTEN_SPACES, convert, save_fibers, save_tractograms
from fibseg.io.tractograms.box import check_overlap, enclosing_grid
from fibseg.io.tractograms.limits import MAX_FIBERS, TooLarge

__all__ = [
    "MAX_FIBERS",
    "SPACES",
    "SUFFIXES",
    "WRITTEN_SPACES",
    "WRITTEN_SUFFIXES",
    "TooLarge",
    "check_overlap",
    "convert",
    "enclosing_grid",
    "is_tractogram",
    "load_fibers",
    "load_tractograms",
    "needs_space",
    "save_fibers",
    "save_tractograms",
    "stem_of",
    "suffix_of",
]
