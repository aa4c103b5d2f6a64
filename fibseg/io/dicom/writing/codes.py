"""The coded terms that our files use."""

from pydicom.sr.coding import Code

UNKNOWN = Code("261665006", "SCT", "Unknown")
HEAD = Code("69536005", "SCT", "Head")
WHITE_MATTER = Code("389080008", "SCT", "White matter of brain and spinal cord")
SEGMENTATION = Code("113076", "DCM", "Segmentation")
SOURCE_IMAGE = Code("121322", "DCM", "Source image for image processing operation")
NEIGHBOURHOOD_ANALYSIS = Code("123101", "DCM", "Neighborhood Analysis")
REPORT = Code("18748-4", "LN", "Diagnostic imaging report")

# A segment's category and type.
TRACT = Code("91723000", "SCT", "Anatomical Structure"), WHITE_MATTER
LESION = (
    Code("49755003", "SCT", "Morphologically Abnormal Structure"),
    Code("52988006", "SCT", "Lesion"),
)
TUMOUR = LESION[0], Code("108369006", "SCT", "Neoplasm")
OEDEMA = LESION[0], Code("79654002", "SCT", "Edema")
MARGIN = (
    Code("309825002", "SCT", "Spatial and Relational Concept"),
    Code("MARGIN", "99FIBSEG", "Safety margin"),
)
PATH = MARGIN[0], Code("PATH", "99FIBSEG", "Surgical path")

MODELS: dict[str | None, Code] = {
    "tensor": Code("113231", "DCM", "Single Tensor"),
    "csd": Code("113238", "DCM", "Spherical Deconvolution"),
    None: UNKNOWN,
}
TRACKING: dict[str | None, Code] = {
    "deterministic": Code("113211", "DCM", "Deterministic Tracking Algorithm"),
    "probabilistic": Code("113212", "DCM", "Probabilistic Tracking Algorithm"),
    None: UNKNOWN,
}

# The terms by which Brainlab knows fibers, as the karawun project reports them.
BRAINLAB_FIBERS = (
    Code("R-42019", "SRT", "Function"),
    Code("SEG-PT-0080", "99BL-GEN", "Fiber Structure"),
)
BRAINLAB_BUNDLE = Code("BL-0006", "99BL-S14-1", "Fiber Bundle")
