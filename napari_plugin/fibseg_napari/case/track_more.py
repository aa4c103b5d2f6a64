"""Tracking more fibers from a region into the open case."""

from qtpy.QtWidgets import QDoubleSpinBox, QFormLayout, QSpinBox, QWidget

from fibseg_napari._workspace import Workspace
from fibseg_napari.panels.parts import button, choice, fill, text_label

_HINT = (
    "Starts fibers inside a region. Oedema lowers FA, so a lower stop finds fibers there, "
    "but also more false ones."
)
_NO_TENSORS = "This needs the scan's tensors. Open the scan, or the tracks.trx beside its maps."


class TrackMorePanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.hint = text_label(role="hint")
        self.region = choice({}, lambda _: None, "Where the new fibers start")
        self.fa_stop = QDoubleSpinBox(minimum=0.01, maximum=1, singleStep=0.01, value=0.12)
        self.fibers = QSpinBox(minimum=1, maximum=200_000, singleStep=500, value=1000)
        for box in (self.fa_stop, self.fibers):
            box.wheelEvent = lambda event: event.ignore()  # type: ignore[method-assign]
        self.track = button("Track into this case", self._track, "Links and names are kept")
        form = QFormLayout(self, verticalSpacing=4)
        form.setContentsMargins(0, 0, 0, 0)
        form.addRow(self.hint)
        form.addRow("From", self.region)
        form.addRow("FA stop", self.fa_stop)
        form.addRow("Fibers", self.fibers)
        form.addRow(self.track)
        workspace.changed.connect(self._refresh)
        workspace.volumes_changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        seg = self.workspace.segmentation
        names = dict(enumerate(region.name or "Region" for region in (seg.regions if seg else ())))
        newest = len(names) - 1
        fill(
            self.region,
            names,
            self.region.currentData() if self.region.count() == len(names) else newest,
        )
        has_tensors = seg is not None and seg.can_track
        need = "" if names else " Add one under Regions first."
        self.hint.setText(_HINT + need if has_tensors else _NO_TENSORS)
        self.track.setEnabled(has_tensors and bool(names))

    def _track(self) -> None:
        seg = self.workspace.segmentation
        assert seg is not None
        region = seg.regions[self.region.currentData()]
        fa_stop, fibers = round(self.fa_stop.value(), 2), self.fibers.value()

        def work() -> int:
            return len(seg.track_more(region, fibers=fibers, fa_stop=fa_stop))

        def done(added: int) -> None:
            locked = any(bundle.locked for bundle in seg.bundles)
            note = " Locked bundles took none: select the fibers, then Add to." if locked else ""
            self.workspace.say(f"Added {added:,} fibers.{note}")

        self.workspace.run("Tracking more", work, done)
