"""One patient's case: its images, fibers, tracts, regions, history and file."""

from fibseg.case._images import Alignment, role_of
from fibseg.case._lesions import unplaced_mask
from fibseg.case._naming import Match, example_of, name_like
from fibseg.case._plan import checked_paths, looked_up
from fibseg.case._provenance import Provenance
from fibseg.case._risks import UNSURE, Risk
from fibseg.case._searching import listed_codes
from fibseg.case._segmentation import Segmentation, load_atlas
from fibseg.case._unwarping import raw_or_corrected
from fibseg.tracts.bundles import Bundle, SubBundle, Tract

__all__ = [
    "UNSURE",
    "Alignment",
    "Bundle",
    "Match",
    "Provenance",
    "Risk",
    "Segmentation",
    "SubBundle",
    "Tract",
    "checked_paths",
    "example_of",
    "listed_codes",
    "load_atlas",
    "looked_up",
    "name_like",
    "raw_or_corrected",
    "role_of",
    "unplaced_mask",
]
