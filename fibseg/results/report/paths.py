"""Taking folders out of messages, since a folder often bears the patient's name."""

import re

_FOLDER = r"(?:(?!\.\w{2,6}[\s,])[^\\/:;])+[\\/]+"  # may hold spaces, but not a file's ending
_FILE = r"(?=[^\\/:;\s]+\.[A-Za-z]\w{1,5}\b)"
_PATHS = re.compile(
    # A message starts with the file that it is about.
    rf"^(?:[A-Za-z]:)?[\\/]*(?:{_FOLDER})+(?=[^\\/:;]+\.\w{{2,6}}: )"
    # A path further on starts at a root, or else is one word that ends in a file.
    rf"|(?<![^\s'\"(])(?:[A-Za-z]:[\\/]+|\\\\|~?/(?=\S)|\.\.?/)(?:{_FOLDER})+"
    rf"|(?<![^\s'\"(])(?:[^\s\\/'\"(]+[\\/])+{_FILE}"
)


def without_paths(message: str) -> str:
    """Leave only the name of each file. The warnings of release 0.1.2 hold whole paths."""
    return _PATHS.sub("", message)
