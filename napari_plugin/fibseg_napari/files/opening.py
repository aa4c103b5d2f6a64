"""Opening studies, scans, tractograms and cases, by the way that the commands take."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from fibseg._base.errors import silenced
from fibseg.case import Segmentation
from fibseg.data.fibers import Fibers
from fibseg.io import tractograms
from fibseg.io.case import SUFFIX
from fibseg.io.dicom import is_dicom
from fibseg.io.images import is_image
from fibseg.io.scans import is_scan
from fibseg.pipeline import opening
from fibseg.pipeline.recipe import Recipe
from fibseg.results.map_files import maps_beside
from fibseg_napari.files import adding, series_dialog
from fibseg_napari.files.asking import run_asking
from fibseg_napari.files.series_dialog import ANATOMY, LESION
from fibseg_napari.state.roles import ANATOMY_ROLES
from fibseg_napari.state.workspace import Workspace, read_ahead

_KINDS = {SUFFIX: "case", ".bval": "bval", ".bvec": "bvec", ".b": "bvec"}


def kind_of(path: Path) -> str | None:
    if path.suffix.lower() in _KINDS:
        return _KINDS[path.suffix.lower()]
    if tractograms.is_tractogram(path):
        return "tractogram"
    if is_dicom(path):
        return "study"
    if is_scan(path):
        return "scan"
    return "image" if is_image(path) else None


def read_meanwhile(paths: Sequence[Path]) -> Future[Segmentation] | None:
    """Start to read the case file among these, for which no window is needed yet."""
    if not (cases := [path for path in paths if path.suffix.lower() == SUFFIX]):
        return None
    pool = ThreadPoolExecutor(1)
    reading = pool.submit(_read_fibers, cases[:1])
    pool.shutdown(wait=False)
    return reading


def open_paths(
    workspace: Workspace,
    paths: Sequence[Path],
    *,
    ahead: Future[Segmentation] | None = None,
    **keywords: Any,
) -> None:
    """Open one case, one scan or several tractograms, and then the images that go with them.

    ``ahead`` is from `read_meanwhile`. The keywords are those of a recipe for tractograms.
    """
    if paths:
        done = partial(_open_sorted, workspace, ahead, keywords)
        workspace.run(f"Opening {paths[0].name}", partial(_sorted_by_kind, paths), done)


def _sorted_by_kind(paths: Sequence[Path]) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for path in paths:  # of a file of no known kind, loading says what is wrong
        likely = "study" if path.is_dir() or path.suffix.lower() == ".zip" else "tractogram"
        found.setdefault(kind_of(path) or likely, []).append(path)
    files = [path for path in found.get("study", []) if path.suffix.lower() != ".zip"]
    if len(files) > 1 and all(f.is_file() and f.parent == files[0].parent for f in files):
        found["study"] = [*(path for path in found["study"] if path not in files), files[0].parent]
    return found


def _open_sorted(
    workspace: Workspace,
    ahead: Future[Segmentation] | None,
    keywords: Mapping[str, Any],
    found: dict[str, list[Path]],
) -> None:
    cases, studies, scans, tracts, images = (
        found.get(kind, []) for kind in ("case", "study", "scan", "tractogram", "image")
    )
    tables: dict[str, Path] = {k: found[k][0] for k in ("bval", "bvec") if k in found}
    if len(cases) + bool(tracts) > 1 or len(scans) > 1 or len(studies) > 1:
        names = ", ".join(path.name for path in (*cases, *studies, *scans, *tracts))
        workspace.refuse(f"{names}: a window holds one case; open one of them")
        return

    def add_the_rest(images: Sequence[Path] = ()) -> None:
        adding.add_images(workspace, images)
        for study in studies:
            open_study(workspace, study, only_for=ANATOMY)

    if cases or tracts:
        waiting = workspace.waiting if workspace.segmentation is None else []
        reference = next(iter([*scans, *images, *waiting]), None)
        given = {} if cases else {"reference": reference, **keywords}
        source = (cases or tracts)[0]
        work = ahead.result if ahead else partial(_read_fibers, cases or tracts)
        then = partial(add_the_rest, scans + images)
        if workspace.may_discard():
            done = partial(_show_case, workspace, source=source, then=then)
            run_asking(workspace, f"Opening {source.name}", work, done, given)
    elif scans:
        open_scan(workspace, {"dwi": scans[0], **tables}, images, add_the_rest)
    elif studies:
        open_study(workspace, studies[0], images)
    elif images:
        adding.add_images(workspace, images)
    else:
        name = next(iter(tables.values())).name
        workspace.refuse(f"{name}: a gradient table holds no image; open the scan beside it")


def open_study(
    workspace: Workspace, path: Path, images: Sequence[Path] = (), *, only_for: str = ""
) -> None:
    """List a DICOM study's series. What the user chooses is opened, or added to the open case."""

    def choose(series: list[series_dialog.ListedSeries]) -> None:
        dialog = series_dialog.SeriesDialog(series, has_case=workspace.segmentation is not None)
        is_accepted = dialog.exec() if workspace.asks else dialog.go.isEnabled()
        (scan, reverse), anatomy = dialog.scan_and_partner(), dialog.keys_for(ANATOMY)
        further = [f"{path}#{key}" for key in anatomy[bool(scan) :]]
        lesions = [f"{path}#{key}" for key in dialog.keys_for(LESION)]
        anonymous = dialog.anonymous.isChecked()
        dialog.deleteLater()
        if not is_accepted:
            return
        if not scan:
            adding.add_series(workspace, further, lesions)
            adding.add_images(workspace, images)
        elif workspace.may_discard():
            keywords = {
                "series": ",".join(scan),
                "reverse": reverse,
                "anatomy": next(iter(anatomy), "none"),
                "lesions": lesions,
                "anonymous": anonymous,
            }
            then = partial(adding.add_series, workspace, further, [])
            _track_with_images(workspace, path, keywords, images, then)

    work = partial(series_dialog.list_study, path, only_for=only_for)
    workspace.run(f"Reading {path.name}", work, choose)


def open_scan(
    workspace: Workspace,
    files: Mapping[str, Path],
    images: Sequence[Path] = (),
    then: Callable[[], object] = lambda: None,
) -> None:
    """Track a scan with the panel's settings. ``files`` has ``dwi``, and keywords of a recipe."""
    if workspace.may_discard():
        workspace.scan_chosen.emit(dict(files))
        others = {name: path for name, path in files.items() if name != "dwi"}
        _track_with_images(workspace, files["dwi"], others, images, then)


def _track_with_images(
    workspace: Workspace,
    scan: Path,
    keywords: Mapping[str, Any],
    images: Sequence[Path],
    then: Callable[[], object],
) -> None:
    """The anatomy and the lesions go into the recipe, so that a lesion informs the tracts."""
    images = [*(workspace.waiting if workspace.segmentation is None else []), *images]

    def start(files: list[adding.ImageFile]) -> None:
        given, rest = dict(keywords), [file.path for file in files if not file.labels]
        anatomy = next((f.path for f in files if f.role in ANATOMY_ROLES and not f.labels), None)
        if anatomy and given.get("anatomy", "none") == "none":
            given["anatomy"] = rest.pop(rest.index(anatomy))
        uses = {f.path: adding.ask_use(f) for f in files if f.labels and workspace.asks}
        one, each = adding.ONE_LESION, adding.LESION_FOR_EACH
        given["split_lesion"] = each in uses.values()
        early = [
            path for path, use in uses.items() if use == (each if given["split_lesion"] else one)
        ]
        given["lesions"] = [*given.get("lesions", ()), *early]

        def add_the_rest() -> None:
            adding.add_images(workspace, rest)
            for path in (path for path in uses if path not in early):
                adding.add_mask(workspace, path, uses[path])
            then()

        workspace.waiting = []
        track(workspace, partial(tracked, scan), scan, add_the_rest, **given)

    workspace.run("Reading the images", lambda: list(map(adding.ImageFile.read, images)), start)


def tracked(scan: Path, *, on_found: Any = None, **keywords: Any) -> opening.Opened:
    """Open a scan, with its named tracts if there is an atlas and they are not turned off."""
    from fibseg.tracts.atlas.files import atlas_path  # slow to import

    keywords.setdefault("tracts", "atlas" in keywords or atlas_path() is not None)
    with silenced():  # the case keeps its warnings, and the panel lists them
        opened = opening.open_scan(scan, Recipe.of(**keywords), on_found=on_found)
    if opened.case is not None:
        read_ahead(opened.case)
    return opened


def track(
    workspace: Workspace,
    work: Callable[..., opening.Opened],
    source: Path | None = None,
    then: Callable[[], object] = lambda: None,
    **keywords: Any,
) -> None:
    """Run ``work``, which takes the keywords of `tracked`, and show what it opens."""

    def done(opened: opening.Opened) -> None:
        if opened.case is None:
            workspace.open_segmentation(None, source=source, volumes=opened.tracking.maps)
            workspace.warn("\n".join(opened.tracking.warnings))
        else:
            _show_case(workspace, opened.case, source, then)
            workspace.open_again = partial(track, workspace, work, source, then, **keywords)

    telling = partial(work, on_found=workspace.tract_found.emit)
    run_asking(workspace, "Tracking the scan", telling, done, workspace.tracking_options | keywords)


def _read_fibers(paths: list[Path], **keywords: Any) -> Segmentation:
    """Read a case file, or tractograms with the maps that were written beside them."""
    case = _case_of(paths, **keywords)
    for role, path in maps_beside(paths[0]).items():
        case.add_image(path, role=role)
    return read_ahead(case)


def open_made_fibers(workspace: Workspace, name: str, make: Callable[[], Fibers]) -> None:
    if workspace.may_discard():
        done = partial(_show_case, workspace, source=None, then=lambda: None)
        workspace.run("Clustering", lambda: read_ahead(_case_of(make(), name=name)), done)


def _case_of(source: Fibers | list[Path], **keywords: Any) -> Segmentation:
    with silenced():
        return opening.open_fibers(source, Recipe.of(**keywords))


def _show_case(
    workspace: Workspace, case: Segmentation, source: Path | None, then: Callable[[], object]
) -> None:
    """Images that waited for a case join it; those of another case go with that."""
    waiting, workspace.waiting = workspace.waiting, []
    workspace.open_segmentation(case, source=source)
    if not case.view:
        for alignment in [a for a in case.alignments.values() if a.fitted][-1:]:
            adding.show_fit(workspace, alignment)
    adding.add_images(workspace, waiting)
    then()
