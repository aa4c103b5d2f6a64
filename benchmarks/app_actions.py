"""Count the actions from a DICOM zip to a plan of four corrected tracts that is handed over.

A simulated user takes the tutorial's way through a real window. The study is a healthy volunteer's,
with a tumour and its oedema painted into the T1. The argument is a folder for a picture of each
screen.
"""

import io
import os
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from qtpy.QtCore import QEventLoop, QPointF, Qt, QTimer
from qtpy.QtTest import QTest
from scipy.spatial import KDTree
from scipy.special import expit

from benchmarks._common import data_folder, print_table
from fibseg.data.lesion_kinds import OEDEMA, TUMOUR
from fibseg_napari._launch import new_window
from fibseg_napari._window import PANEL, open_dock, widen_dock
from tests.plugin.user import LEFT, User

CODES = ("CST_L", "AF_L", "IFOF_L", "OR_L")
CENTRE = np.array([-42.0, 12.0, 35.0])
LESIONS = {OEDEMA: (17.0, 200), TUMOUR: (9.0, 620)}  # the radius in mm, and the brightness
T1_SERIES = 5


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        pictures, study = Path(sys.argv[1] if sys.argv[1:] else name), Path(name, "study.zip")
        os.environ |= {f"XDG_{kind}_HOME": name for kind in ("CONFIG", "STATE")}
        os.environ["FIBSEG_ATLAS"] = str(data_folder() / "atlas/ICBM152_adult.tt.gz")
        write_study(study)
        user, rows = new_user(), []
        for number, done in enumerate(whole_way(user, study, pictures)):
            user.settle(drawn=True)
            user.app.window.grab().save(str(pictures / f"{number:02}.png"))
            rows.append((done, user.actions))
        user.app.workspace.guards.clear()
        user.app.viewer.close()
    print_table(["Step", "Actions so far"], rows)


def write_study(path: Path) -> None:
    with (
        zipfile.ZipFile(data_folder() / "dicom/siemens_xa30_study.zip") as healthy,
        zipfile.ZipFile(path, "w") as ill,
    ):
        for name in healthy.namelist():
            file = pydicom.dcmread(io.BytesIO(healthy.read(name)))
            if file.SeriesNumber == T1_SERIES:
                _paint_lesions(file)
            file.save_as(content := io.BytesIO())
            ill.writestr(name, content.getvalue())


def _paint_lesions(file: pydicom.Dataset) -> None:
    values = file.pixel_array.astype(float)
    for pixels, frame in zip(values, file.PerFrameFunctionalGroupsSequence, strict=True):
        axes = np.reshape(frame.PlaneOrientationSequence[0].ImageOrientationPatient, (2, 3))[::-1]
        mm = (
            np.moveaxis(np.indices(pixels.shape), 0, -1)
            * frame.PixelMeasuresSequence[0].PixelSpacing
        )
        lps = mm @ axes + frame.PlanePositionSequence[0].ImagePositionPatient
        away = np.linalg.norm(lps * (-1, -1, 1) - CENTRE, axis=-1)
        for radius, brightness in LESIONS.values():
            pixels += expit(2 * (radius - away)) * (brightness - pixels)
    file.PixelData = values.round().astype(file.pixel_array.dtype).tobytes()


def new_user() -> User:
    app = new_window()
    app.window.resize(1366, 738)
    widen_dock(open_dock(app.viewer, PANEL), 1)  # as on a small laptop

    def settle() -> None:
        quiet = 0
        while quiet < 5:
            loop = QEventLoop()
            QTimer.singleShot(20, loop.quit)
            loop.exec()
            quiet = quiet + 1 if app.workspace.is_idle and not app.panel.seeker.is_seeking else 0

    return User(app, settle)


def whole_way(user: User, study: Path, pictures: Path) -> Iterator[str]:
    def accept(dialog: Any) -> None:
        dialog.grab().save(str(pictures / "series.png"))
        QTest.mouseClick(dialog.go, LEFT)

    user.will_handle(accept)
    user.drop(study)
    yield "Drop the zip, and accept its series"
    for part in (mark_lesions, correct, plan, hand_over):
        yield from part(user)


def mark_lesions(user: User) -> Iterator[str]:
    """Each gets a loop within its edge and one around it, on the axial slice."""
    page, axial = user.go_to("Lesion"), user.app.views.slices[2]
    user.click(axial, axial.pixel_of(CENTRE))
    turn = np.linspace(0, 2 * np.pi, 17)
    ring = np.column_stack([np.cos(turn), np.sin(turn), 0 * turn])
    for kind in (TUMOUR, OEDEMA):
        user.click(page.segmenter.buttons[kind])
        for away, button in ((-3, LEFT), (5, Qt.MouseButton.RightButton)):
            user.settle(drawn=True)
            loop = CENTRE + (LESIONS[kind][0] + away) * ring
            user.draw(axial, [axial.pixel_of(point) for point in loop], button=button)
        yield f"{user.reads()} {page.verdict.text()}"


def correct(user: User) -> Iterator[str]:
    """Of each tract, the user rejects the stray that stands out most."""
    case, page = user.app.workspace.segmentation, user.go_to("Correct")
    user.click(user.panel.tracts.presets["Left"])
    for code in CODES:
        tract = next(tract for tract in case.tracts if tract.code == code)
        user.click_row(tract.name)
        user.click(user.app.views.view3d, _place_of_a_stray(user))
        yield f"{tract.name} ({tract.status}): click it, and a stray"
        user.press("C")
        said = user.reads()
        if page.confirm.isVisible():
            user.click(page.confirm)
        yield said


def _place_of_a_stray(user: User) -> QPointF:
    """Return the pixel at which a stray stands out most from the tract in hand."""
    user.settle(drawn=True)
    case, bundle = user.app.workspace.segmentation, user.panel.review.in_hand
    view3d, strays = user.app.views.view3d, case.strays(bundle, 0.05)
    core, astray = (
        view3d.camera.to_pixels(case.fibers.take(numbers).points, view3d.pixels)[:, :2]
        for numbers in (np.setdiff1d(bundle.fibers, strays), strays)
    )
    astray = astray[((astray > 40) & (astray < np.subtract(view3d.pixels, 40))).all(axis=1)]
    return QPointF(*astray[KDTree(core).query(astray)[0].argmax()])


def plan(user: User) -> Iterator[str]:
    page, view3d = user.go_to("Plan"), user.app.views.view3d
    _, coronal, axial = user.app.views.slices
    user.click(page.take)
    yield page.text.text()
    user.click(coronal, coronal.pixel_of(CENTRE))  # the axial slice then cuts the tumour
    user.click(page.paths.new)
    user.click(axial, axial.pixel_of(CENTRE))
    user.settle(drawn=True)
    yield "Click the path's target"
    user.click(view3d, view3d.pixel_of(CENTRE + np.array([0, 15, 25])))
    (path,) = user.app.workspace.segmentation.paths
    assert np.linalg.norm(path.target - CENTRE) < LESIONS[TUMOUR][0]
    yield f"Click its entry. {page.paths.choice.currentText()}"


def hand_over(user: User) -> Iterator[str]:
    page = user.go_to("Hand over")
    assert page.kinds["viewer"].isChecked()
    user.click(page.go)
    kinds = sorted(folder.name for folder in (page.exported / "dicom").iterdir())
    assert all((page.exported / name).is_file() for name in ("report.pdf", "viewer.html"))
    yield f"Export the report, the viewer, and DICOM: {', '.join(kinds)}"


if __name__ == "__main__":
    main()
