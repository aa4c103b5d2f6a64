"""Counts and lists as the app's sentences give them."""

from collections.abc import Sequence

_PLAIN_CONSENSUS = {
    "eac-al": "Majority vote on pairs",
    "eac-sl": "Chains of pairs that most agree on",
    "auto": "Whichever fits the members best",
}
_PLAIN_OPTIONS = {
    "vi": "Information that differs",
    "mirkin": "Pairs that differ",
    "van-dongen": "Objects that must move",
}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return "; ".join(names[:most]) + more


def sentence(text: str) -> str:
    """Give a message of the library a capital and a full stop, unless it starts with a file."""
    first = text.split(" ", 1)[0]
    start = text[:1].upper() if first.isalpha() else text[:1]
    return start + text[1:] + "." * (text[-1:] not in ".?!…")


def consensus_title(name: str) -> str:
    """Say in plain words what a consensus function does, before its short name."""
    from fibseg import ensemble  # slow to import

    return f"{_PLAIN_CONSENSUS.get(name) or ensemble.describe(name).summary} ({name})"


def option_title(value: str) -> str:
    return f"{_PLAIN_OPTIONS[value]} ({value})" if value in _PLAIN_OPTIONS else value
