"""Taking folders out of what results say, since a folder often bears the patient's name."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from fibseg._base.notes import Note

WITHHELD = "(withheld)"

_FOLDER = r"(?:(?!\.\w{2,6}[\s,])[^\\/:;])+[\\/]+"  # may hold spaces, but not a file's ending
_FILE = r"(?=[^\\/:;\s]+\.[A-Za-z]\w{1,5}\b)"
_WORD_START = r"(?<![^\s'\"(])"
_FROM_A_ROOT = rf"{_WORD_START}(?:[A-Za-z]:[\\/]+|\\\\|~?/(?=\S)|\.\.?/)(?:{_FOLDER})+"
_ANY_FOLDERS = (
    # A message starts with the file that it is about.
    rf"^(?:[A-Za-z]:)?[\\/]*(?:{_FOLDER})+(?=[^\\/:;]+\.\w{{2,6}}: )"
    # A path further on starts at a root, or else is one word that ends in a file.
    rf"|{_FROM_A_ROOT}|{_WORD_START}(?:[^\s\\/'\"(]+[\\/])+{_FILE}"
)


def without_paths(
    message: str,
    *,
    files: Iterable[Path] = (),
    roots: Mapping[Path, str | None] = {},
    names: Iterable[str] = (),
) -> Note:
    """Leave only the name of each file in a message. A note keeps its kind.

    Parameters
    ----------
    files
        Their folders are cut for sure. Other paths are told by their look.
    roots
        Paths in these folders start there, and the folder itself goes by the words given.
        With None for the words, such paths are withheld whole.
    names
        Words that are withheld.
    """
    folders = {str(folder) for path in files for folder in (path.parent, path.resolve().parent)}
    known = sorted(folders - {".", os.sep}, key=len, reverse=True)
    words = sorted(names, key=len, reverse=True)

    def scrub(text: str) -> str:
        for root, title in roots.items():
            if title is None:
                text = re.sub(rf"{re.escape(str(root))}.*?(?=: |$)", WITHHELD, text)
            else:
                text = text.replace(f"{root}{os.sep}", "").replace(str(root), title)
        for folder in known:
            text = text.replace(folder + os.sep, "")
        text = re.sub(_FROM_A_ROOT if roots else _ANY_FOLDERS, "", text)
        for word in words:
            text = re.sub(rf"(?i)(?<!\w){re.escape(word)}(?!\w)", WITHHELD, text)
        return text

    note = Note.of(message)
    texts = {key: text for key, text in note.record.items() if isinstance(text, str)}
    parts = {key: scrub(text) for key, text in texts.items() if key not in ("kind", "about")}
    return note.reworded(**parts, about=scrub(f"{note.about}: ").removesuffix(": "))
