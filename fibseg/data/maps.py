"""The kinds of map that are made from a scan. A case holds each under its role."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class MapKind:
    """All that is known of one kind of map.

    Attributes
    ----------
    always
        Every scan gives it, whatever the options.
    measured
        Each bundle gets its mean and its profile.
    shown
        The app offers it to look at.
    unit, scale
        Its figures are printed in this unit, after multiplying them by this.
    header
        What its file says of the order of its volumes.
    """

    role: str
    title: str
    always: bool = False
    measured: bool = False
    shown: bool = True
    unit: str = ""
    scale: float = 1
    header: str = ""

    @property
    def file(self) -> str:
        return f"{self.role}.nii.gz"


_DIFFUSIVITY = "10⁻³ mm²/s"
_KINDS = (
    MapKind("fa", "FA", always=True, measured=True),
    MapKind("color_fa", "Colour FA", always=True),
    MapKind("b0", "b0", always=True),
    MapKind("md", "MD", always=True, measured=True, unit=_DIFFUSIVITY, scale=1e3),
    MapKind("ra", "RA", always=True, measured=True),
    MapKind("ad", "AD", measured=True, unit=_DIFFUSIVITY, scale=1e3),
    MapKind("rd", "RD", measured=True, unit=_DIFFUSIVITY, scale=1e3),
    MapKind("vr", "VR", measured=True),
    MapKind("cl", "CL", measured=True),
    MapKind("cp", "CP", measured=True),
    MapKind("cs", "CS", measured=True),
    MapKind("mask", "Brain mask", always=True, shown=False),
    MapKind(
        "tensor",
        "Tensor",
        always=True,
        shown=False,
        header="tensor: xx xy yy xz yz zz in RAS+ axes, mm^2/s",
    ),
    MapKind("v1", "Main direction", always=True, shown=False),
    MapKind(
        "fod",
        "Fiber orientations",
        shown=False,
        header="fiber orientations: MRtrix3's spherical harmonics in RAS+ axes",
    ),
    MapKind("fod_error", "Error of the orientations", shown=False, unit="°"),
    MapKind(
        "free_water",
        "Free water",
        shown=False,
        header="share of free water: as fluid, and as oedema",
    ),
    MapKind(
        "distortion",
        "Distortion",
        shown=False,
        header="mm in RAS+ axes to where the raw scan shows each point",
    ),
    MapKind(
        "distortion_reversed",
        "Distortion of the reversed series",
        shown=False,
        header="mm in RAS+ axes to where the reversed series shows each point",
    ),
    MapKind(
        "tensor_mrtrix",
        "Tensor for MRtrix3",
        shown=False,
        header="tensor for MRtrix3: xx yy zz xy xz yz in RAS+ axes, mm^2/s",
    ),
    MapKind(
        "tensor_fsl",
        "Tensor for FSL",
        shown=False,
        header="tensor for FSL: xx xy xz yy yz zz in the bvec file's axes, mm^2/s",
    ),
)
MAP_KINDS = {kind.role: kind for kind in _KINDS}

SCAN_ROLE = "dwi"
ANATOMY_TITLES = {"t1": "T1", "t2": "T2", "flair": "FLAIR", "ct": "CT", "anatomy": "Anatomy"}


def measured_roles() -> list[str]:
    return [kind.role for kind in _KINDS if kind.measured]


def title_of(role: str) -> str:
    """Return the title of any image of a case. One of the user's own goes by its role."""
    return MAP_KINDS[role].title if role in MAP_KINDS else ANATOMY_TITLES.get(role, role)


def header_of(role: str) -> str:
    return MAP_KINDS[role].header if role in MAP_KINDS else ""


def names_activation(name: str) -> bool:
    """Tell whether a file's name is one that fMRI programs, or their users, give to a map."""
    words = r"fmri|activations?|[zt][-_]?(stat|map)s?|spm[tz]|stat-[zt]|statmap"
    return bool(re.search(rf"(?<![a-z])({words})(?![a-z])", name, re.IGNORECASE))
