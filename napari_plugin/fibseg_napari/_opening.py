"""Opening scans, tractograms and cases into a workspace, by the way that the commands take."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from fibseg.case import Segmentation
from fibseg.data.fibers import Fibers
from fibseg.io import tractograms
from fibseg.io.case import SUFFIX
from fibseg.io.dicom import is_dicom
from fibseg.io.images import is_dwi, is_image
from fibseg.workflow import opening
from fibseg.workflow.recipe import Recipe
from fibseg_napari._adding import add_images
from fibseg_napari._asking import run_asking
from fibseg_napari._workspace import Workspace, read_ahead


def kind_of(path: Path) -> str | None:
    if path.suffix.lower() in (SUFFIX, ".bval", ".bvec"):
        return path.suffix.lower()[1:]
    if tractograms.is_tractogram(path):
        return "tractogram"
    if is_image(path) or is_dicom(path):
        return "scan" if is_dwi(path) else "image"
    return None


def open_paths(workspace: Workspace, paths: Sequence[Path], **keywords: Any) -> None:
    """Open one case, one scan or several tractograms, and then the images that go with them."""
    found: dict[str, list[Path]] = {}
    for path in paths:  # of a file of no known kind, loading says what is wrong
        found.setdefault(kind_of(path) or "tractogram", []).append(path)
    cases, scans, tracts, images = (
        found.get(kind, []) for kind in ("fibseg", "scan", "tractogram", "image")
    )
    tables = {kind: found[kind][0] for kind in ("bval", "bvec") if kind in found}
    if len(cases) + bool(tracts) > 1 or len(scans) > 1:
        names = ", ".join(path.name for path in (*cases, *scans, *tracts))
        workspace.refuse(f"{names}: a window holds one case; open one of them")
    elif cases:
        open_fibers(workspace, cases, scans + images)
    elif tracts:
        waiting = workspace.waiting if workspace.segmentation is None else []
        reference = next(iter([*scans, *images, *waiting]), None)
        open_fibers(workspace, tracts, scans + images, reference=reference, **keywords)
    elif scans:
        open_scan(workspace, {"dwi": scans[0], **tables}, images)
    elif images:
        add_images(workspace, images)
    elif tables:
        workspace.refuse(f"{paths[0]}: a gradient table holds no image; open the scan beside it")


def open_scan(workspace: Workspace, files: Mapping[str, Path], images: Sequence[Path] = ()) -> None:
    """Track a scan with the panel's settings. ``files`` has ``dwi``, and keywords of a recipe."""
    if workspace.may_discard():
        workspace.scan_chosen.emit(dict(files))
        others = {name: path for name, path in files.items() if name != "dwi"}
        track(workspace, partial(tracked, files["dwi"]), files["dwi"], images, **others)


def tracked(scan: Path, **keywords: Any) -> opening.Opened:
    opened = opening.open_scan(scan, Recipe.of(**keywords))
    if opened.case is not None:
        read_ahead(opened.case)
    return opened


def track(
    workspace: Workspace,
    work: Callable[..., opening.Opened],
    source: Path | None = None,
    images: Sequence[Path] = (),
    **keywords: Any,
) -> None:
    def done(opened: opening.Opened) -> None:
        if opened.case is None:
            workspace.open_segmentation(None, source=source, volumes=opened.tracking.maps)
        else:
            show_case(workspace, opened.case, source, images)

    run_asking(workspace, "Tracking", work, done, workspace.tracking_options | keywords)


def open_fibers(
    workspace: Workspace, paths: Sequence[Path], images: Sequence[Path] = (), **keywords: Any
) -> None:
    """Open a case file, or tractograms with the maps that were written beside them."""

    def work(**keywords: Any) -> Segmentation:
        case = opening.open_fibers(list(paths), Recipe.of(**keywords))
        for role, path in opening.maps_beside(paths[0]).items():
            case.add_image(path, role=role)
        return read_ahead(case)

    if not all(map(kind_of, paths)) or workspace.may_discard():
        done = partial(show_case, workspace, source=paths[0], images=images)
        run_asking(workspace, f"Opening {paths[0].name}", work, done, keywords)


def open_made_fibers(workspace: Workspace, name: str, make: Callable[[], Fibers]) -> None:
    def work() -> Segmentation:
        return read_ahead(opening.open_fibers(make(), Recipe.of(name=name)))

    if workspace.may_discard():
        workspace.run("Clustering", work, partial(show_case, workspace))


def show_case(
    workspace: Workspace,
    case: Segmentation,
    source: Path | None = None,
    images: Sequence[Path] = (),
) -> None:
    """Images that waited for a case join it; those of another case go with that."""
    waiting, workspace.waiting = workspace.waiting, []
    workspace.open_segmentation(case, source=source)
    add_images(workspace, [*waiting, *images])
    workspace.run("Preparing the fibers", case.prepare)
