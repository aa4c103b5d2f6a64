"""What a lesion is, tumour or oedema, as far as its name says so."""

import re
import unicodedata

TUMOUR, OEDEMA = "tumour", "oedema"
LESION_KINDS = (TUMOUR, OEDEMA, "")

_OEDEMA = re.compile(r"(perifocal|peritumou?ral)?(o?edem[ae]?s?|odem)")
_TUMOUR = re.compile(
    r"tumou?r[es]?|tumeur|neoplasm|gtv|enhancing|necrosis|necrotic|metastas[ei]s|mets?"
    r"|gbm|\w*(blastoma?|glioma?|cytoma?|meningioma?|meningeom|lymphoma?)"
)
# With one of these words, a mask holds more than its other words say, or just not that.
_WIDER = {"whole", "total", "flair", "with", "and", "plus", "mit", "und", "peri"}
_NEGATING = {"no", "non", "not", "without", "wo", "minus", "excl", "excluding", "ohne", "sans"}


def kind_named(name: str) -> str:
    """Return `TUMOUR` or `OEDEMA` for a name that says one and not the other, else ""."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower().replace("œ", "oe")
    plain = unicodedata.normalize("NFKD", spaced).encode("ascii", "ignore").decode()
    words = set(re.findall(r"[a-z]+", re.sub(r"non\W?_?enhancing", "enhancing", plain)))
    oedema, tumour = (any(map(kind.fullmatch, words)) for kind in (_OEDEMA, _TUMOUR))
    if oedema == tumour or words & _NEGATING or (tumour and words & _WIDER):
        return ""
    if oedema and words & {"core", "lesion", "cavity", "with", "and", "plus", "mit", "und"}:
        return ""
    return OEDEMA if oedema else TUMOUR
