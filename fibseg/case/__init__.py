"""One patient's case: its images, fibers, tracts, regions, history and file."""

from fibseg.case._images import Alignment, role_of
from fibseg.case._lesions import unplaced_mask
from fibseg.case._naming import Match, example_of, name_like
from fibseg.case._provenance import Provenance
from fibseg.case._searching import listed_codes
from fibseg.case._segmentation import Segmentation, load_atlas
from fibseg.tracts.bundles import Bundle, SubBundle, Tract

__all__ = [
    "Alignment",
    "Bundle",
    "Match",
    "Provenance",
    "Segmentation",
    "SubBundle",
    "Tract",
    "example_of",
    "listed_codes",
    "load_atlas",
    "name_like",
    "role_of",
    "unplaced_mask",
]
