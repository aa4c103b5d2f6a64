"""Corrections to the case: made off the GUI thread, then flashed in the views and counted."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from fibseg._base.errors import LinkConflict
from fibseg.case import Bundle, Segmentation
from fibseg_napari.state.workspace import Workspace
from fibseg_napari.widgets import dialogs
from fibseg_napari.widgets.wording import counted


def edit(
    workspace: Workspace,
    action: Callable[..., Any],
    done: Callable[[Any], object] | str = "",
    *,
    may_drop_links: bool = False,
    failed: Callable[[], object] | None = None,
) -> None:
    """Queue ``action(case)``, a quick change; then call ``done`` with its result, or say it.

    Links that are in the way light up. With ``may_drop_links``, the user is then asked whether to
    try again as ``action(case, drop_links=True)``.
    """
    case = workspace.segmentation
    if case is None:
        return
    if workspace.tasks.blocked:
        workspace.refuse("Wait until the running task ends, or cancel it.")
        return

    def rescue(error: Exception) -> bool:
        if isinstance(error, LinkConflict):
            message = _point_at(workspace, error)
            if not error.links:
                workspace.refuse(message)
            elif not may_drop_links:
                workspace.refuse(f"{message} Remove them under Links, or undo them.")
            elif dialogs.ask(message, "", ["Remove these links and go on"]):
                workspace.view.lit = None
                edit(workspace, partial(action, drop_links=True), done, failed=failed)
                return True
        if failed:
            failed()
        return isinstance(error, LinkConflict)

    then = done if callable(done) else lambda _: workspace.say(done)
    workspace.run("Working", partial(action, case), then, rescue=rescue, blocks=False)


def reshape(
    workspace: Workspace,
    bundle: Bundle,
    action: Callable[..., object],
    then: Callable[[], object] | None = None,
    **options: Any,
) -> None:
    """As `edit`, for an action on one bundle. The fibers that join or leave it flash."""

    def work(case: Segmentation, **keywords: Any) -> tuple[np.ndarray, np.ndarray, int]:
        before = case.bundle(bundle).fibers
        action(case, **keywords)
        after = next((b.fibers for b in case.bundles if b.id == bundle.id), before[:0])
        return np.setdiff1d(after, before), np.setdiff1d(before, after), len(after)

    def done(result: tuple[np.ndarray, np.ndarray, int]) -> None:
        joined, left, size = result
        workspace.view.flash(joined, left)
        workspace.say(f"{_change_text(len(joined), len(left))} {bundle.title}, which has {size:,}.")
        if then:
            then()

    edit(workspace, work, done, **options)


def _change_text(joined: int, left: int) -> str:
    """It does without the word "left", which names a side."""
    if joined and left:
        return f"{counted(joined, 'fiber')} added to and {left:,} removed from"
    if joined or left:
        return f"{counted(joined or left, 'fiber')} {'added to' if joined else 'removed from'}"
    return "No fiber was added to or removed from"


def _point_at(workspace: Workspace, conflict: LinkConflict) -> str:
    """Light up the fibers of a conflict, and return a sentence that does without their numbers."""
    links: Iterable[tuple[str, int, int]] = [*conflict.links, *filter(None, [conflict.refused])]
    workspace.view.lit = np.unique([end for link in links for end in link[1:]]).astype(int)
    if not conflict.links:
        ends = workspace.view.lit
        locked = [b.title for b in workspace.bundles if b.locked and np.isin(ends, b.fibers).any()]
        return f"This link would change {' or '.join(locked)}, which is locked."
    return f"This contradicts {counted(len(conflict.links), 'link')}, whose fibers are lit up."
