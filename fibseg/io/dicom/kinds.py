"""What a series shows. Gradients come from dcm2niix; the rest from standard fields and names."""

import re
from typing import Literal

from pydicom import Dataset
from pydicom.uid import RTStructureSetStorage, SegmentationStorage

from fibseg.data.acquisition import B0_LIMIT
from fibseg.io.dicom.converter import Stack
from fibseg.io.dicom.headers import MAKER, frame_group, number, text, words

SeriesKind = Literal["diffusion", "derived", "T1", "T2", "FLAIR", "CT", "segmentation", "other"]
ANATOMY: tuple[SeriesKind, ...] = ("T1", "T2", "FLAIR", "CT")

_LABEL_MAP_STORAGE = "1.2.840.10008.5.1.4.1.1.66.7"
LESION_CLASSES = (SegmentationStorage, _LABEL_MAP_STORAGE, RTStructureSetStorage)
_FEWEST_SLICES = 12  # of an anatomy; with fewer it is a scout
_MAP_TYPES = {"ADC", "EADC", "TRACEW", "FA", "COLFA", "EXP", "TENSOR", "ISOTROPIC", "CALC_BVALUE"}
_MAP = re.compile(r"(?<![a-z])([de]?adc|trace\w?|(col)?fa(?! ?\d)|iso ?(dwi|b ?\d+))(?![a-z])")
_DIFFUSION = re.compile(r"dti|dwi|dmri|diff|dki|hardi|tensor|(?<![a-z])b ?0(?!\d| ?map)")
_NO_ANATOMY = re.compile(
    r"locali[sz]|scout|survey|topogram|angio|bold|fmri|perf|field ?map|t2 ?(\*|star)"
    r"|(?<![a-z])(tof|swi|swan|mip|mra|asl|dsc|dce)(?![a-z])"
)
_T1 = re.compile(r"(?<![a-z])[se]?t1(?!\d)|3dt1|mp2? ?rage|spgr|bravo")
_T2 = re.compile(r"(?<![a-z])[se]?t2(?!\d)|3dt2")
_FLAIR = re.compile(r"flair|dark ?fluid|da fl|fluid attenuated")


def kind_from_header(header: Dataset, slices: int) -> SeriesKind:
    if text(header, "SOPClassUID") in LESION_CLASSES:
        return "segmentation"
    if text(header, "Manufacturer") == MAKER or _MAP_TYPES & _image_type(header):
        return "derived"
    is_grey = number(header, "SamplesPerPixel") == 1
    if not is_grey or slices < _FEWEST_SLICES or "LOCALIZER" in _image_type(header):
        return "other"
    modality, name = text(header, "Modality"), _name(header)
    if modality == "CT":
        return "CT"
    if modality != "MR" or _NO_ANATOMY.search(name) or _is_echo_planar(header):
        return "other"
    if _T1.search(name):  # before FLAIR: there is a "T1 FLAIR"
        return "T1"
    if _FLAIR.search(name):
        return "FLAIR"
    return "T2" if _T2.search(name) else _kind_from_timing(header)


def may_be_diffusion(header: Dataset, repeats: bool) -> bool:
    """Tell whether a series is worth converting: it says so, or its slices repeat often."""
    is_grey_mr = text(header, "Modality") == "MR" and number(header, "SamplesPerPixel") == 1
    if not is_grey_mr or text(header, "Manufacturer") == MAKER:
        return False
    return _says_diffusion(header) or repeats


def kind_from_volumes(header: Dataset, stack: Stack | None) -> SeriesKind | None:
    """Return "diffusion" or "derived", or None if the series has nothing to do with diffusion."""
    if stack and stack.directions >= 6:
        return "diffusion"
    guessed = stack.sidecar.get("BidsGuess", [""])[0] if stack else ""
    if not (_says_diffusion(header) or guessed == "dwi"):
        return None
    is_map = _MAP_TYPES & _image_type(header) or _MAP.search(_name(header))
    is_computed = "DERIVED" in _image_type(header) and not (stack and stack.shape[3] >= 7)
    is_trace = stack and stack.shape[3] == 1 and (_b_value(header) or 0) > B0_LIMIT
    return "derived" if is_map or is_computed or is_trace else "diffusion"


def _image_type(header: Dataset) -> set[str]:
    return {word.upper() for word in words(header, "ImageType")}


def _name(header: Dataset) -> str:
    name = text(header, "SeriesDescription") or text(header, "ProtocolName")
    return re.sub(r"[-_]", " ", name.casefold())


def _b_value(header: Dataset) -> float | None:
    return number(frame_group(header, "MRDiffusionSequence"), "DiffusionBValue")


def _is_echo_planar(header: Dataset) -> bool:
    is_stated = text(header, "EchoPlanarPulseSequence") == "YES"
    return is_stated or "EP" in words(header, "ScanningSequence")


def _says_diffusion(header: Dataset) -> bool:
    is_stated = "DIFFUSION" in (*_image_type(header), text(header, "AcquisitionContrast"))
    name = _name(header)
    # An anatomy may be named for its purpose, as in "T1 for DTI".
    is_anatomy = any(kind.search(name) for kind in (_T1, _T2, _FLAIR))
    is_named = bool(_DIFFUSION.search(name)) and (_is_echo_planar(header) or not is_anatomy)
    return is_stated or is_named or (_b_value(header) or 0) > 0


def _kind_from_timing(header: Dataset) -> SeriesKind:
    """For series whose name says nothing, or was removed. Times are in milliseconds."""
    stated: dict[str, SeriesKind] = {"T1": "T1", "T2": "T2", "FLUID_ATTENUATED": "FLAIR"}
    if kind := stated.get(text(header, "AcquisitionContrast")):
        return kind
    echo = number(frame_group(header, "MREchoSequence"), "EffectiveEchoTime")
    echo = echo or number(header, "EchoTime")
    timing = frame_group(header, "MRTimingAndRelatedParametersSequence")
    repetition = number(timing, "RepetitionTime")
    inversion = number(frame_group(header, "MRModifierSequence"), "InversionTimes")
    inversion = inversion or number(header, "InversionTime") or 0
    if not echo or not repetition:
        return "other"
    if echo >= 60 and repetition >= 1500:
        return "FLAIR" if inversion >= 1500 else "T2"
    is_prepared = 300 <= inversion < 1500
    is_short = repetition < 15 or 300 <= repetition <= 800
    return "T1" if echo < 18 and (is_prepared or is_short) else "other"
