from .catalogue import AtlasTract
from .findings import Finding, Search, checked_confidence
from .limits import FOUND_FROM, SURE_FROM
from .model import Atlas, find_atlas
from .recognition import name_tracts
from .search import find_tracts

__all__ = [
    "FOUND_FROM",
    "SURE_FROM",
    "Atlas",
    "AtlasTract",
    "Finding",
    "Search",
    "checked_confidence",
    "find_atlas",
    "find_tracts",
    "name_tracts",
]
