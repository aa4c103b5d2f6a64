"""Count the actions from a DICOM zip to four corrected tracts, a lesion, the report and DICOM.

A simulated user takes the tutorial's way through a real window. The arguments are the study, and a
folder for a picture of each screen.
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtCore import QEventLoop, QPointF, QTimer
from qtpy.QtTest import QTest
from scipy.spatial import KDTree

from benchmarks._common import data_folder, print_table
from fibseg_napari._launch import new_window
from fibseg_napari._window import PANEL, open_dock, widen_dock
from tests.plugin.user import LEFT, User

CODES = ("CST_L", "AF_L", "IFOF_L", "OR_L")


def main() -> None:
    study = Path(sys.argv[1]) if sys.argv[1:] else data_folder() / "dicom/siemens_mosaic.zip"
    with tempfile.TemporaryDirectory() as name:
        pictures = Path(sys.argv[2] if sys.argv[2:] else name)
        os.environ |= {f"XDG_{kind}_HOME": name for kind in ("CONFIG", "STATE")}
        os.environ["FIBSEG_ATLAS"] = str(data_folder() / "atlas/ICBM152_adult.tt.gz")
        user, rows = new_user(), []
        for number, done in enumerate(whole_way(user, Path(shutil.copy(study, name)), pictures)):
            user.settle(drawn=True)
            user.app.window.grab().save(str(pictures / f"{number:02}.png"))
            rows.append((done, user.actions))
        user.app.workspace.guards.clear()
        user.app.viewer.close()
    print_table(["Step", "Actions so far"], rows)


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
    parts: list[Callable[[User], Iterator[str]]] = [correct, mark_lesion, hand_over]
    for part in parts:
        yield from part(user)


def correct(user: User) -> Iterator[str]:
    """Of each tract, the user rejects the stray that stands out most."""
    case = user.app.workspace.segmentation
    user.click(user.panel.tracts.presets["Left"])
    yield "Show the left side"
    page = user.go_to("Correct")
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


def mark_lesion(user: User) -> Iterator[str]:
    page, axial = user.go_to("Lesion"), user.app.views.slices[2]
    user.click(page.maker.sphere)
    user.settle(drawn=True)
    middle = np.median(user.app.workspace.segmentation.fibers.points[::100], axis=0)
    user.click(axial, axial.pixel_of(middle + np.array([-42, 15, 0])))
    yield f"Mark a lesion with a sphere. {page.verdict.text()}"


def hand_over(user: User) -> Iterator[str]:
    page = user.go_to("Hand over")
    user.click(page.go)
    kinds = sorted(folder.name for folder in (page.exported / "dicom").iterdir())
    assert (page.exported / "report.pdf").is_file()
    yield f"Export the report, {', '.join(kinds)}"


if __name__ == "__main__":
    main()
