"""Work that may stop for a fact that only the user knows: the app asks, and tries again."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from fibseg._base.errors import A_FILE, A_NUMBER, MissingFact
from fibseg_napari.state.workspace import Workspace
from fibseg_napari.widgets import dialogs


def run_asking(
    workspace: Workspace,
    title: str,
    work: Callable[..., Any],
    done: Callable[[Any], object] | None = None,
    keywords: Mapping[str, Any] = {},
) -> None:
    """Run ``work(**keywords)``. Each `MissingFact` is asked, and its answer joins the keywords."""

    def rescue(error: Exception) -> bool:
        if not (isinstance(error, MissingFact) and error.answers and workspace.asks):
            return False
        if (answer := _answer_to(error, start_folder(workspace))) is None:
            workspace.say(f"{title}: cancelled")
        else:
            run_asking(workspace, title, work, done, {**keywords, **answer})
        return True

    workspace.run(title, partial(work, **keywords), done, rescue=rescue)


def start_folder(workspace: Workspace) -> Path:
    """Return where file dialogs start: beside what was opened."""
    return workspace.source.resolve().parent if workspace.source else Path.cwd()


def _answer_to(missing: MissingFact, start: Path) -> dict[str, Any] | None:
    cause = missing.note.without_way_out  # which names the flags of the command line
    text, more = (missing.question, cause) if missing.question else (cause, "")
    if (chosen := dialogs.ask(text, more, list(missing.answers))) is None:
        return None
    answer = dict(missing.answers[chosen])
    for keyword in [keyword for keyword, value in answer.items() if value is A_FILE]:
        if (file := dialogs.file_to_open(chosen.rstrip("…"), start, dialogs.ANYTHING)) is None:
            return None
        answer[keyword] = file
    for keyword in [keyword for keyword, value in answer.items() if value is A_NUMBER]:
        if (number := dialogs.number(f"{text}\n{more}")) is None:
            return None
        answer[keyword] = number
    return answer
