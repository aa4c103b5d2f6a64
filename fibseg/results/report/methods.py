"""What a case's making comes to in words: a methods paragraph, and the caution that fits it."""

from collections.abc import Iterator, Sequence
from typing import Any

from fibseg import __version__
from fibseg.case import Segmentation
from fibseg.data.protocol import ScanProtocol
from fibseg.diffusion.quality import Corrected, Quality
from fibseg.results.report.entries import Entry
from fibseg.results.report.subject import Subject
from fibseg.tracts.atlas.members import MEMBERS
from fibseg.tracts.atlas.stepping import Stepping
from fibseg.tracts.clustering.settings import METHODS

_REFERENCES = {
    "dipy": "Garyfallidis E, Brett M, Amirbekian B, et al. DIPY, a library for the analysis of "
    "diffusion MRI data. Frontiers in Neuroinformatics 2014;8:8.",
    "dcm2niix": "Li X, Morgan PS, Ashburner J, Smith J, Rorden C. The first step for neuroimaging "
    "data analysis: DICOM to NIfTI conversion. Journal of Neuroscience Methods 2016;264:47–56.",
    "mppca": "Veraart J, Novikov DS, Christiaens D, et al. Denoising of diffusion MRI using random "
    "matrix theory. NeuroImage 2016;142:394–406.",
    "tensor": "Basser PJ, Mattiello J, LeBihan D. Estimation of the effective self-diffusion "
    "tensor from the NMR spin echo. Journal of Magnetic Resonance B 1994;103:247–254.",
    "csd": "Tournier JD, Calamante F, Connelly A. Robust determination of the fibre orientation "
    "distribution in diffusion MRI: non-negativity constrained super-resolved spherical "
    "deconvolution. NeuroImage 2007;35:1459–1472.",
    "slr": "Garyfallidis E, Ocegueda O, Wassermann D, Descoteaux M. Robust and efficient linear "
    "registration of white-matter fascicles in the space of streamlines. NeuroImage "
    "2015;117:124–140.",
    "hcp1065": "Yeh FC. Population-based tract-to-region connectome of the human brain and its "
    "hierarchical topology. Nature Communications 2022;13:4933.",
    "thesis": "Abdala DD. Ensemble and Constrained Clustering with Applications. Doctoral thesis, "
    "Westfälische Wilhelms-Universität Münster, 2010.",
}
_HCP_THANKS = (
    "Data were provided in part by the Human Connectome Project, WU-Minn Consortium (principal "
    "investigators David Van Essen and Kamil Ugurbil; 1U54MH091657), funded by the NIH Blueprint "
    "for Neuroscience Research and the McDonnell Center for Systems Neuroscience at Washington "
    "University."
)


def caution(case: Segmentation) -> str:
    """Say what the method that made these fibers gets wrong."""
    tracking = case.provenance.tracking
    crossings = (
        "follows crossing fibers, but can add false ones and loses true ones in oedema or tumour."
    )
    if _is_guided(case):
        method = f"The named tracts were tracked by CSD with an atlas as a guide. This {crossings}"
        if tracking and tracking.get("model") != "csd":
            method += " The loose fibers follow tensors, which miss crossing fibers."
    elif tracking is None:
        method = (
            "The fibers came from a file, so how they were tracked is not known here. Every "
            "method misses fibers, most of all at crossings and in oedema or tumour."
        )
    elif tracking.get("model") == "csd":
        method = f"Tracking by CSD {crossings}"
    else:
        method = (
            "Tensor tracking misses fibers where tracts cross, such as the lateral corticospinal "
            "tract to the face and hand, and in oedema or tumour."
        )
    return (
        f"{method} A tract may be wider, and nearer to a lesion, than is shown: the absence of "
        "fibers is no safe margin."
    )


def methods(subject: Subject) -> tuple[str, list[str]]:
    """Return the paragraph, and its numbered references. Neither names the patient or a file."""
    text = " ".join(_sentences(subject))
    cited = sorted(
        (key for key in _REFERENCES if f"[{key}]" in text), key=lambda k: text.index(f"[{k}]")
    )
    for number, key in enumerate(cited, 1):
        text = text.replace(f"[{key}]", f"[{number}]")
    return text, [f"[{number}] {_REFERENCES[key]}" for number, key in enumerate(cited, 1)]


def _sentences(subject: Subject) -> Iterator[str]:
    case, entries = subject.case, subject.tracts
    tracking, quality = case.provenance.tracking, case.provenance.quality or {}
    if tracking is None:
        yield f"An existing tractogram was analysed with fibseg {__version__}."
    else:
        yield (
            f"The diffusion scan{_acquisition(ScanProtocol.within(quality))} was processed with "
            f"fibseg {__version__}, which builds on DIPY [dipy]."
        )
        if "dwi" in case.provenance.series:
            yield "DICOM was converted with dcm2niix [dcm2niix]."
        yield from _corrections(tracking, quality)
        yield "FA and MD come from diffusion tensors [tensor], fitted by weighted least squares."
        yield _tracking(tracking, "The loose fibers" if _is_guided(case) else "Fibers")
    if fitted := sum(alignment.fitted for alignment in case.alignments.values()):
        images = "The anatomical image was" if fitted == 1 else f"{fitted} anatomical images were"
        yield f"{images} aligned rigidly to the scan."
    yield from _naming(case, entries)
    yield (
        f"{'The remaining fibers' if case.tracts else 'The fibers'} were clustered by "
        f"{METHODS[case.method].title} on the mean closest point distance "
        f"[thesis], with a threshold of {case.threshold:.3g} mm."
    )
    if len(case.links):
        yield f"The user set {counted(len(case.links), 'link')} between fibers."
    if any(region.role == "lesion" for region in case.regions):
        margin = f", with a safety margin of {case.margin:g} mm" if case.margin else ""
        yield f"Distances were measured in 3D from the fibers to the lesion's outer face{margin}."
    if subject.measures.maps and any(entry.bundle for entry in entries):
        yield "Maps were sampled at 100 positions along each tract, weighted toward its core."
    if subject.comparison is not None:
        yield (
            "These profiles were compared with the prediction band of a group of controls, with "
            "a correction for the number of positions and maps."
        )
    if _has_hcp_atlas(case):
        yield _HCP_THANKS


def _acquisition(protocol: ScanProtocol | None) -> str:
    if protocol is None:
        return ""
    shells = " and ".join(map(str, protocol.b_values))
    edges = " × ".join(f"{edge:g}" for edge in protocol.voxel_mm)
    return f" ({protocol.directions} directions at b = {shells} s/mm², voxels of {edges} mm)"


def _corrections(tracking: dict[str, Any], quality: dict[str, Any]) -> Iterator[str]:
    if bad := len(quality.get("bad_volumes", ())):
        yield f"The fit left out {counted(bad, 'faulty volume')}."
    corrections = Quality(**quality).corrections if quality else ()
    yield from (each.text for each in corrections if each.kind == Corrected.TABLE)
    if tracking.get("denoise"):
        yield "The scan was denoised by MP-PCA [mppca]."
    if moved := len(quality.get("moved_volumes", ())):
        yield f"Head motion was corrected in {counted(moved, 'volume')}."
    elif not quality and tracking.get("correct_motion"):
        yield "Head motion was corrected."
    if any(each.kind == Corrected.EDDY for each in corrections):
        yield "Eddy currents were corrected by an affine model along the phase axis."
    if quality.get("distortion_mm") is None:
        yield "Susceptibility distortion was not corrected."
    else:
        yield "Susceptibility distortion was corrected with a series of reversed phase encoding."


def _tracking(settings: dict[str, Any], fibers: str) -> str:
    manner = "probabilistically" if settings.get("probabilistic") else "deterministically"
    along = "along the tensors"
    if settings.get("model") == "csd":
        along = "through orientations from constrained spherical deconvolution [csd]"
    limits = {
        "step": "steps of {:g} mm",
        "fa_stop": "FA at least {:g}" if along == "along the tensors" else "",
        "angle": "turns up to {:g}°",
        "min_length": "length at least {:g} mm",
    }
    used = ", ".join(
        form.format(settings[k]) for k, form in limits.items() if form and k in settings
    )
    return f"{fibers} were tracked {manner} {along}{f' ({used})' * bool(used)}."


def _naming(case: Segmentation, entries: Sequence[Entry]) -> Iterator[str]:
    sought = [entry for entry in entries if entry.status]
    if sought:
        source = "the HCP1065 atlas [hcp1065]" if _has_hcp_atlas(case) else "a labelled example"
        yield (
            f"To find {counted(len(sought), 'tract')}, {source} was aligned by streamline-based "
            "registration [slr] and a smooth warp."
        )
        if _is_guided(case):
            yield from _search(case)
        yield f"The outcome was {tally(sought)}."
    if confirmed := sum(entry.is_confirmed for entry in sought):
        yield f"Of those found, {confirmed} had been doubtful until the user confirmed them."
    if edited := sum(entry.is_edited for entry in sought):
        yield f"The user edited {counted(edited, 'tract')}."
    if own := sum(bool(entry.name and not entry.status) for entry in entries):
        yield f"The user, or the input files, named {counted(own, 'tract')}."


def _search(case: Segmentation) -> Iterator[str]:
    tracked = (
        "Each was tracked anew, probabilistically, through orientations from constrained "
        "spherical deconvolution [csd] of the smoothed scan"
    )
    has_water = "free_water" in (*case.image_roles, *case.absent_images)
    if not (has_water or case.extents):  # tracts of an earlier release
        yield f"{tracked}, with the atlas as a guide, and was pruned of strays."
        return
    stepping = Stepping(**case.provenance.stepping)
    stop = f", FA at least {stepping.fa_stop:g}" if stepping.fa_stop else ""
    tracked += ", corrected for free water in oedema" * has_water
    yield f"{tracked} (steps of {stepping.step:g} mm, turns up to {stepping.angle:g}°{stop})."
    guide = "the atlas and its mirror image" if _has_hcp_atlas(case) else "the example"
    yield (
        f"An ensemble of {MEMBERS} members was guided by {guide}; they differed in noise, "
        "alignment, seeds and where the tract may end."
    )
    if "CerebrA" in case.provenance.atlas:
        yield "Cortical ends were held to regions of the CerebrA parcellation."
    yield (
        "Their consensus is drawn. The possible extent adds what fewer members found, and a "
        "leeway for voxel size, noise, oedema and remaining distortion."
    )


def tally(entries: Sequence[Entry]) -> str:
    """Return a text such as "44 found, 3 doubtful, 1 missing"."""
    statuses = [entry.status for entry in entries]
    order = ("found", "doubtful", "interrupted", "missing")
    return ", ".join(f"{statuses.count(status)} {status}" for status in order if status in statuses)


def _is_guided(case: Segmentation) -> bool:
    has_orientations = "fod" in (*case.image_roles, *case.absent_images)
    sought = any(tract.status for tract in case.tracts)
    return has_orientations and sought and case.provenance.to_atlas is not None


def _has_hcp_atlas(case: Segmentation) -> bool:
    return "HCP1065" in case.provenance.atlas and any(tract.status for tract in case.tracts)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
