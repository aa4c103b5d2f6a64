"""A patient's named tracts: the atlas, and finding its tracts in a scan or a tractogram."""

from fibseg.tracts.atlas.catalogue import Tract
from fibseg.tracts.atlas.findings import FOUND_FROM, SURE_FROM, Finding, Search
from fibseg.tracts.atlas.model import Atlas, find_atlas
from fibseg.tracts.atlas.recognition import name_tracts
from fibseg.tracts.atlas.search import find_tracts

__all__ = [
    "FOUND_FROM",
    "SURE_FROM",
    "Atlas",
    "Finding",
    "Search",
    "Tract",
    "find_atlas",
    "find_tracts",
    "name_tracts",
]
