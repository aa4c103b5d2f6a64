"""Tracking more fibers from a region into the open case."""

from functools import partial

import numpy as np
from qtpy.QtWidgets import QFormLayout, QWidget

from fibseg_napari.state.workspace import Workspace
from fibseg_napari.widgets.controls import button, choice, fill, narrow, number_box, row, text_label
from fibseg_napari.widgets.wording import counted

_HINT = "Oedema lowers FA, so a lower stop finds fibers there, but also more false ones."
_NO_REGION = "Fibers start in a region or a lesion. Add one first."
_NO_TENSORS = "This needs the scan's tensors. Open the scan, or the tracks.trx beside its maps."
_WAYS = {
    "csd": ("Through crossings (CSD)", {"model": "csd", "probabilistic": False}),
    "probabilistic": ("CSD, probabilistic", {"model": "csd", "probabilistic": True}),
    "tensor": ("Along tensors", {"model": "tensor"}),
}


class TrackMorePanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.hint = text_label(role="hint")
        self.region = narrow(choice({}, lambda _: None, "Where the new fibers start"))
        self.way = narrow(choice({}, lambda _: None))
        self.fa_stop = number_box(0.12, 0.01, 1, step=0.01, decimals=2)
        self.fibers = number_box(1000, 1, 200_000, step=500, decimals=0)
        self.track = button("Track into this case", self._track, "They come as loose fibers")
        form = QFormLayout(self, verticalSpacing=4)
        form.setContentsMargins(0, 0, 0, 0)
        form.addRow("From", self.region)
        form.addRow("How", self.way)
        form.addRow("Fibers", row(self.fibers, text_label("FA stop"), self.fa_stop))
        form.addRow(self.hint)
        form.addRow(self.track)
        for signal in (workspace.changed, workspace.volumes_changed):
            signal.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        if (case := self.workspace.segmentation) is None:
            return
        names = dict(enumerate(region.name or "Region" for region in case.regions))
        is_same = self.region.count() == len(names)
        fill(self.region, names, self.region.currentData() if is_same else len(names) - 1)
        has_csd = "fod" in case.image_roles
        ways = {key: text for key, (text, _) in _WAYS.items() if has_csd or key == "tensor"}
        fill(self.way, ways, self.way.currentData() if self.way.count() == len(ways) else None)
        self.hint.setText(_NO_TENSORS if not case.can_track else _HINT if names else _NO_REGION)
        self.track.setEnabled(case.can_track and bool(names))

    def _track(self) -> None:
        workspace, case = self.workspace, self.workspace.segmentation
        assert case is not None

        def done(new: np.ndarray) -> None:
            workspace.view.lit = new
            workspace.say(
                f"{counted(len(new), 'loose fiber')} are new, and lit up. A tract takes them by "
                "a click on a near miss, or by a region."
            )

        work = partial(
            case.track_more,
            case.regions[self.region.currentData()],
            fibers=round(self.fibers.value()),
            fa_stop=round(self.fa_stop.value(), 2),
            **_WAYS[self.way.currentData()][1],  # type: ignore[arg-type]
        )
        workspace.run("Tracking more", work, done)
