"""What is shown and pointed at. It knows no Qt: panels change it, and the views listen."""

import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from psygnal import Signal, SignalGroupDescriptor

from fibseg.render.marks import Mark

_BY_IDENTITY = ("cursor", "picked_point", "selection", "context", "marks")


@dataclass(eq=False)
class ViewState:
    """Setting a field emits ``events.FIELD``. Set them on the GUI thread only."""

    events: ClassVar[SignalGroupDescriptor] = SignalGroupDescriptor(
        equality_operators=dict.fromkeys(_BY_IDENTITY, operator.is_)
    )
    looked_at: ClassVar[Signal] = Signal(object)  # points to turn to; None turns back

    anatomy_role: str | None = None  # the role of the image on the slices
    radiological: bool = True
    check: str = ""  # "edges" lays those of the b0 over the image, to check an alignment
    cursor: np.ndarray = field(default_factory=lambda: np.zeros(3))
    picked: tuple[int, ...] = ()  # at most two fibers, the newest last
    picked_point: np.ndarray | None = None  # where the newest was clicked
    current: tuple[int, ...] = ()  # ids of the bundles chosen in the list
    hidden: frozenset[int | None] = frozenset()  # bundle ids; None is the outliers
    alone: frozenset[int | None] = frozenset()
    selection: np.ndarray | None = None  # only these fibers are shown, of bundles not hidden
    context: np.ndarray | None = None  # only these are shown, for the time of a question
    marks: Mapping[str, tuple[Mark, ...]] = field(default_factory=dict)
    point_wanted: Callable[[np.ndarray], object] | None = None  # takes the next click

    def start_over(self) -> None:
        """Forget all that belongs to one case."""
        self.picked = self.current = ()
        self.selection = self.context = self.point_wanted = self.picked_point = None
        self.hidden = self.alone = frozenset()
        self.marks, self.check = {}, ""

    def to_json(self) -> dict[str, Any]:
        """Return, as JSON, what `restore` needs to show the case as it is shown now."""
        return {
            "anatomy_role": self.anatomy_role,
            "cursor": self.cursor.tolist(),
            "current": list(self.current),
            "hidden": list(self.hidden),
            "alone": list(self.alone),
        }

    def restore(self, saved: Mapping[str, Any]) -> None:
        now = self.to_json() | dict(saved)
        self.anatomy_role, self.current = now["anatomy_role"], tuple(now["current"])
        self.hidden, self.alone = frozenset(now["hidden"]), frozenset(now["alone"])
        self.move_cursor(now["cursor"])

    def move_cursor(self, point: ArrayLike) -> None:
        self.cursor = np.array(point, float)

    def look_at(self, points: np.ndarray | None) -> None:
        self.looked_at.emit(points)

    def ask_point(self, then: Callable[[np.ndarray], object] | None, prompt: str = "") -> None:
        """Hand the next click on a slice or in the 3D view to ``then``, as an RAS+ point."""
        self.point_wanted = then

    def click(self, point: np.ndarray, fiber: int | None = None) -> None:
        """Take a click from a view: it answers `ask_point`, picks a fiber or moves the cursor."""
        then, self.point_wanted = self.point_wanted, None
        if then is None and fiber is not None:
            others = [picked for picked in self.picked if picked != fiber]
            self.pick(others if fiber in self.picked else [*others[-1:], fiber], point)
            return
        self.move_cursor(point)
        if then is not None:
            then(self.cursor)

    def pick(self, fibers: Iterable[int], at: np.ndarray | None = None) -> None:
        self.picked_point = at
        self.picked = tuple(map(int, fibers))

    def select(self, numbers: np.ndarray | None) -> None:
        """Show only these fibers, such as those that the regions select; None ends that."""
        self.selection = numbers
        if numbers is not None:
            self.alone = frozenset()

    def hide(self, ids: Iterable[int | None]) -> None:
        """Show all bundles but these."""
        self.hidden, self.alone = frozenset(ids), frozenset()

    def show_alone(self, ids: Iterable[int | None]) -> None:
        self.alone = frozenset(ids)

    def show_all(self) -> None:
        self.selection = None
        self.hide(())

    def is_shown(self, bundle_id: int | None) -> bool:
        return bundle_id in self.alone if self.alone else bundle_id not in self.hidden

    def set_marks(self, key: str, marks: Iterable[Mark]) -> None:
        """Replace the marks drawn under this key. Regions and links are drawn without asking."""
        self.marks = {**self.marks, key: tuple(marks)}
