"""How a tract grows and shrinks with what the user says of single fibers."""

from fibseg.tracts.growth._growth import Growth
from fibseg.tracts.growth._questions import NEAR_LESION, lesion_distances
from fibseg.tracts.growth._votes import Verdicts

__all__ = ["NEAR_LESION", "Growth", "Verdicts", "lesion_distances"]
