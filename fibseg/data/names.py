"""The names of a case's images and regions: told apart, and in an anonymous case neutral."""

import re
from collections.abc import Container, Sequence
from itertools import count

# A file's name may hold the patient's in any form, so only these words of it are safe.
_KNOWN_WORDS = frozenset(
    """
    lesion lesions tumour tumor oedema edema core necrosis enhancing cavity resection glioma
    metastasis meningioma cavernoma cyst infarct stroke bleed gtv ctv ptv margin mask masks seg
    segmentation label labels roi region probability ball layers brain hand foot face motor speech
    left right l r lh rh pre post op preop postop contrast gd ce
    t1 t1w t1c t1ce t2 t2w flair ct mprage spgr swi pet anatomy image images aligned map maps
    dwi dti b0 bval bvals bvec bvecs ap pa lr rl reverse data scan series mean file
    fa md ra ad rd vr cl cp cs adc trace color v1 tensor mrtrix fsl fod field free water
    ndi odi icvf isovf mk ak rk fw mtr mwf cbv cbf suv fmri zstat tstat t z
    tracks tracts fibers bundles case sample earlier
    """.split()  # noqa: SIM905
)


def numbered_apart(name: str, taken: Container[str]) -> str:
    names = (name if number == 1 else f"{name} ({number})" for number in count(1))
    return next(name for name in names if name not in taken)


def neutral(name: str, fallback: str) -> str:
    """Return a name as it is if it can identify nobody, else its known words, or the fallback."""
    words = re.findall(r"[^\W_]+", name)
    known = [word for word in words if word.lower() in _KNOWN_WORDS]
    if all(word in known or (word.isdigit() and len(word) <= 2) for word in words):
        return name
    return "_".join(known) or fallback


def is_neutral(name: str) -> bool:
    return neutral(name, "") == name


def without_shared_words(names: Sequence[str], known: Container[str]) -> list[str]:
    """Drop what all of a patient's files have in their names, and keep what tells them apart."""
    words = [re.findall(r"[^\W_]+", name) for name in names]
    shared = set.intersection(*map(set, words)) if words else set()
    private = {word for word in shared if not is_neutral(word) and word not in known}
    kept = ["_".join(word for word in own if word not in private) for own in words]
    return [new or "tracks" for new in kept] if private else list(names)
