"""The tracking panel: choose a scan, press one button."""

from pathlib import Path

from magicgui.widgets import (
    CheckBox,
    ComboBox,
    Container,
    FileEdit,
    FloatSpinBox,
    LineEdit,
    PushButton,
    SpinBox,
)
from qtpy.QtWidgets import QLabel

from fibseg._base.options import Option, declared_in
from fibseg.diffusion.settings import TrackingSettings
from fibseg_napari.files.opening import open_scan
from fibseg_napari.state.workspace import Workspace
from fibseg_napari.widgets.dialogs import IMAGES

_FILES = {
    "dwi": ("Scan", IMAGES, "A diffusion scan"),
    "bval": ("b-values", None, "Leave empty to find them beside the scan"),
    "bvec": ("Vectors", None, "Leave empty to find them beside the scan"),
    "reverse": ("Reversed scan", IMAGES, "Leave empty to find one by BIDS"),
    "mask": ("Brain mask", IMAGES, "Leave empty to compute one"),
    "seed_mask": ("Seed mask", IMAGES, "Leave empty to seed the whole brain"),
}
_SETTINGS = declared_in(TrackingSettings)
_LARGEST_QT_INT = 2**31 - 1


class TrackingPanel(Container):
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._files = {
            name: FileEdit(name=name, label=label, filter=kinds, tooltip=hint, nullable=True)
            for name, (label, kinds, hint) in _FILES.items()
        }
        self._settings = {name: _control(one) for name, one in _SETTINGS.items()}
        self._tracts = CheckBox(name="tracts", text="Find the named tracts", value=True)
        track = PushButton(name="track", text="Track")
        more = CheckBox(name="more", text="More options")
        first = [self._files["dwi"], self._settings["fibers"], self._tracts]
        others = [*self._files.values(), *self._settings.values()]
        others = [widget for widget in others if not any(widget is shown for shown in first)]
        options = Container(widgets=others, visible=False)
        basics = Container(widgets=first)
        super().__init__(widgets=[basics, more, options, track], labels=False)
        for container in (self, basics, options):
            container.margins = (0, 0, 0, 0)
        labels = self.native.findChildren(QLabel)
        widest = max(label.sizeHint().width() for label in labels)
        for label in labels:
            label.setMinimumWidth(round(1.2 * widest))  # napari's font is larger than Qt's
        for edit in self._files.values():
            edit.choose_btn.text = "…"
            edit.line_edit.min_width = 60
        more.changed.connect(lambda shown: setattr(options, "visible", shown))
        track.clicked.connect(self._track)
        for control in (*self._settings.values(), self._tracts):
            control.changed.connect(self._share_settings)
        self._files["dwi"].changed.connect(self._forget_other_files)
        self._workspace.scan_chosen.connect(self._show_files)
        self._workspace.opened.connect(self._restore_checks)

    def _restore_checks(self) -> None:
        """A check that was overruled for one patient must still protect the next."""
        for name, one in _SETTINGS.items():
            if one.lifts_check:
                self._settings[name].value = one.default

    def _share_settings(self) -> None:
        """Only what the user changed is passed on, as a command passes on only its given flags."""
        usual = TrackingSettings().model_dump() | {"tracts": True}
        controls = self._settings | {"tracts": self._tracts}
        self._workspace.tracking_options = {
            name: control.value
            for name, control in controls.items()
            if control.value != usual[name]
        }

    def _forget_other_files(self) -> None:
        """Tables and masks belong to one scan; with another they would be wrong in silence."""
        for name in _FILES.keys() - {"dwi"}:
            self._files[name].line_edit.value = ""

    def _show_files(self, files: dict[str, Path]) -> None:
        for name, edit in self._files.items():
            edit.line_edit.value = str(files.get(name, ""))

    def _track(self) -> None:
        texts = {name: edit.line_edit.value.strip() for name, edit in self._files.items()}
        if texts["dwi"]:
            self._share_settings()
            open_scan(self._workspace, {n: Path(t).expanduser() for n, t in texts.items() if t})
        else:
            self._workspace.refuse("Choose a diffusion scan first.")


def _control(one: Option) -> CheckBox | ComboBox | LineEdit | SpinBox | FloatSpinBox:
    common = {"name": one.name, "value": one.default, "tooltip": one.help}
    if one.takes is bool:
        return CheckBox(text=one.title, **common)
    if one.choices:
        return ComboBox(label=one.title, choices=one.choices, **common)
    if one.takes is str:
        return LineEdit(label=one.title, **common)
    low, high = one.limits
    kind = SpinBox if one.takes is int else FloatSpinBox
    high = min(high or _LARGEST_QT_INT, _LARGEST_QT_INT)
    return kind(label=one.title, min=low or 0, max=high, **common)
