"""The tracts that are sought with the HCP1065 atlas: their codes, names, colours and sources."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AtlasTract:
    """A tract of an atlas. ``code`` is short and fixed, and ``name`` is for people."""

    code: str
    name: str
    color: str


# Each row ends in the atlas's names for the tract, without their first word; {} is the side.
# Tracts that run together differ in colour also for the red-green blind. Red, yellow and white are
# left to lesions and picked fibers.
_ROWS = (
    ("CST", "Corticospinal tract", "#2080ff", "CorticospinalTract{} CorticobulbarTract{}"),
    ("AF", "Arcuate fasciculus", "#b02080", "ArcuateFasciculus{}"),
    (
        "IFOF",
        "Inferior fronto-occipital fasciculus",
        "#cfffaf",
        "InferiorFrontoOccipitalFasciculus{}",
    ),
    ("ILF", "Inferior longitudinal fasciculus", "#dfbfff", "InferiorLongitudinalFasciculus{}"),
    ("UF", "Uncinate fasciculus", "#ff8000", "UncinateFasciculus{}"),
    ("OR", "Optic radiation", "#8f5020", "OpticRadiation{}"),
    ("FAT", "Frontal aslant tract", "#00bf9f", "FrontalAslantTract{}"),
    (
        "SLF1",
        "Superior longitudinal fasciculus I",
        "#9fff9f",
        "Cingulum{}_SuperiorLongitudinalFasciculus1",
    ),
    (
        "SLF2",
        "Superior longitudinal fasciculus II",
        "#608000",
        "SuperiorLongitudinalFasciculus{}_2",
    ),
    (
        "SLF3",
        "Superior longitudinal fasciculus III",
        "#20bfff",
        "SuperiorLongitudinalFasciculus{}_3",
    ),
    ("CG", "Cingulum", "#809fff", "Cingulum{}_FrontalParietal Cingulum{}_Parolfactory"),
    (
        "CGH",
        "Parahippocampal cingulum",
        "#8040ff",
        "Cingulum{}_Parahippocampal Cingulum{}_ParahippocampalParietal",
    ),
    ("FX", "Fornix", "#9f6060", "Fornix{}"),
    ("ATR", "Anterior thalamic radiation", "#6060df", "ThalamicRadiation{}_Anterior"),
    ("STR", "Superior thalamic radiation", "#40bfdf", "ThalamicRadiation{}_Superior"),
    ("PTR", "Posterior thalamic radiation", "#ffbf20", "ThalamicRadiation{}_Posterior"),
    ("MdLF", "Middle longitudinal fasciculus", "#0060bf", "MiddleLongitudinalFasciculus{}"),
    ("VOF", "Vertical occipital fasciculus", "#809f60", "VerticalOccipitalFasciculus{}"),
    ("ML", "Medial lemniscus", "#60609f", "MedialLemniscus{}"),
    ("FPT", "Frontopontine tract", "#9f4060", "CorticopontineTract{}_Frontal"),
    ("ICP", "Inferior cerebellar peduncle", "#ffbf80", "InferiorCerebellarPeduncle{}"),
    ("MCP", "Middle cerebellar peduncles", "#80dfdf", "MiddleCerebellarPeduncle"),
    ("SCP", "Superior cerebellar peduncles", "#808040", "SuperiorCerebellarPeduncle"),
    ("CC_minor", "Corpus callosum, forceps minor", "#60bfbf", "CorpusCallosum_ForcepsMinor"),
    ("CC_body", "Corpus callosum, body", "#ff9f00", "CorpusCallosum_Body"),
    ("CC_major", "Corpus callosum, forceps major", "#206080", "CorpusCallosum_ForcepsMajor"),
    ("CC_tapetum", "Corpus callosum, tapetum", "#8000ff", "CorpusCallosum_Tapetum"),
)
_SIDES = (("_L", " left", "L"), ("_R", " right", "R"))

SOURCES = {
    AtlasTract(code + suffix, name + word, color): tuple(sources.replace("{}", letter).split())
    for code, name, color, sources in _ROWS
    for suffix, word, letter in (_SIDES if "{}" in sources else [("", "", "")])
}

# The atlas has these tracts' medial and lateral edges, and few of the fibers that fan out between.
FANS = {"CST_L": "its fan to the hand and face", "CST_R": "its fan to the hand and face"}
OPTIC_RADIATIONS = ("OR_L", "OR_R")
TAPETUM = "CC_tapetum"
IN_VENTRICLES = ("FX_L", "FX_R")  # thinner than a voxel, with fluid all around

# The tracts of movement, language and sight that surgeons plan around.
SURGICAL = ("CST", "AF", "IFOF", "ILF", "UF", "OR", "FAT")


def is_surgical(code: str) -> bool:
    return code.split("_")[0] in SURGICAL
