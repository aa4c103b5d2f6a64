"""The consensus functions by name, with what each needs, takes and can be told."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from numbers import Integral, Real
from typing import Any

from fibseg._base.errors import InputError, warn

ENTRY_POINT_GROUP = "fibseg.consensus"
STANDARD = ("n_clusters", "X", "weights", "must_link", "cannot_link", "random_state")


@dataclass(frozen=True)
class Option:
    """A keyword of one method. It has ``choices``, or is a number from ``low`` to ``high``."""

    name: str
    type: type
    default: Any
    help: str = ""
    choices: tuple[str, ...] = ()
    low: float | None = None
    high: float | None = None

    def check(self, value: Any) -> Any:
        if self.choices and value not in self.choices:
            raise InputError(f"{self.name} must be one of {', '.join(self.choices)}, not {value!r}")
        if self.low is not None and self.high is not None:
            number = isinstance(value, Integral if self.type is int else Real)
            if not number or not self.low <= value <= self.high:
                kind = "a whole number" if self.type is int else "a number"
                raise InputError(
                    f"{self.name} must be {kind} from {self.low:g} to {self.high:g}, not {value!r}"
                )
        return value


@dataclass(frozen=True)
class Method:
    """What `describe` tells of a consensus function. ``max_objects`` counts distinct rows."""

    name: str
    summary: str
    _home: str | Callable[..., Any] = field(repr=False)
    options: tuple[Option, ...] = ()
    needs_k: bool = False
    takes_links: bool = False
    uses_X: bool = False
    needs_X: bool = False
    max_objects: int | None = None

    def _settings(self, given: dict[str, Any]) -> dict[str, Any]:
        known = {option.name: option for option in self.options}
        for name in given.keys() - known.keys():
            raise InputError(
                f"{self.name} has no option {name!r}; it has {', '.join(known) or 'none'}"
            )
        return {name: one.check(given.get(name, one.default)) for name, one in known.items()}

    def _function(self) -> Callable[..., Any]:
        if callable(self._home):
            return self._home
        module, name = self._home.split(".")
        return getattr(import_module(f"fibseg.ensemble._consensus.{module}"), name)


def _count(name: str, default: int, help: str, low: int = 1, high: int = 10_000) -> Option:
    return Option(name, int, default, help, low=low, high=high)


_MINIMISED = "The distance whose sum is minimised"
_ANY_METRIC = Option("metric", str, "vi", _MINIMISED, ("vi", "mirkin", "van-dongen"))
_METRIC = Option(
    "metric",
    str,
    "auto",
    f"{_MINIMISED}; auto is vi, or mirkin in heavy noise",
    ("auto", "vi", "mirkin"),
)
_COOLING = (
    _count("sweeps", 60, "Temperatures, with one pass over the objects at each"),
    Option("heat", float, 1.0, "First temperature, in typical costs of a move", low=0, high=100),
)
_STARTS = _count("starts", 5, "Starts, of which the best is kept")
_IMBALANCE = Option(
    "imbalance", float, 0.05, "Share by which a part may exceed the mean size", low=0.001, high=10
)
_SAMPLE = _count("sample", 4000, "Most distinct rows in the tree; the rest join a cluster", 2)
_BREEDING = (
    _count("population", 20, "Partitions that survive each generation", 2),
    _count("generations", 40, "Most generations"),
)
_WALK = (
    _count("neighbors", 8, "Nearest neighbours of each object in the graph", high=1000),
    Option("beta", float, 30.0, "How steeply disagreement weakens an edge", low=0, high=500),
)
_TOLERANCE = Option("tolerance", float, 1e-3, "Accuracy of the solver", low=1e-9, high=0.1)

# fmt: off
_BUILT_IN = (
    Method("bok", "The partition nearest to all the others", "median.best_of_k", (_ANY_METRIC,)),
    Method("boem", "Best one-element moves toward the median", "median.one_element_moves",
           (_METRIC,), takes_links=True),
    Method("annealing", "Simulated annealing toward the median", "median.annealing",
           (_METRIC, *_COOLING), takes_links=True),
    Method("eac-sl", "Single linkage on the co-association", "linkage.single",
           takes_links=True, max_objects=10_000),
    Method("eac-al", "Average linkage on the co-association", "linkage.average",
           (_SAMPLE,), takes_links=True),
    Method("cspa", "Balanced cut of the co-association graph", "graphs.cspa",
           (_IMBALANCE,), needs_k=True, max_objects=2500),
    Method("hgpa", "Balanced cut through the fewest clusters", "graphs.hgpa",
           (_IMBALANCE,), needs_k=True, max_objects=50_000),
    Method("mcla", "Groups of alike clusters compete for the objects", "graphs.mcla",
           (_IMBALANCE,), needs_k=True),
    Method("qmi", "Quadratic mutual information, by k-means on the labels", "centres.qmi",
           (_STARTS,), needs_k=True),
    Method("wpck", "Annealing toward the weighted mean under a kernel", "wpck.wpck",
           _COOLING, takes_links=True, uses_X=True),
    Method("voting", "Labels matched by the Hungarian method, then a vote", "centres.voting"),
    Method("nmf", "Non-negative factors of the co-association", "factors.nmf",
           (_count("rounds", 300, "Most multiplicative updates"),), needs_k=True),
    Method("mixture", "Mixture of multinomials over the labels", "centres.mixture", (_STARTS,)),
    Method("genetic", "Genetic search for the median", "genetic.genetic",
           (_METRIC, *_BREEDING), takes_links=True),
    Method("random-walker", "Seeds where the partitions agree, a random walk for the rest",
           "walker.random_walker", _WALK, takes_links=True, uses_X=True),
    Method("sopd-boem", "One-element moves on the sum of pairwise distances", "median.sopd_moves",
           (_METRIC,), takes_links=True),
    Method("sopd-annealing", "Annealing on the sum of pairwise distances", "median.sopd_annealing",
           (_METRIC, *_COOLING), takes_links=True),
    Method("sdp", "Semidefinite relaxation of clustering the label strings", "factors.sdp",
           (_TOLERANCE,), needs_k=True, max_objects=400),
    Method("auto", "The suitable method whose result is nearest to the ensemble", "auto.auto",
           (_METRIC,), takes_links=True, uses_X=True),
)
# fmt: on


def methods() -> list[str]:
    """Return the names of all consensus functions, those of other packages last."""
    return list(_registry())


def describe(method: str) -> Method:
    """Return what a consensus function needs and takes, and its options."""
    if not isinstance(method, str) or method not in _registry():
        raise InputError(f"there is no method {method!r}; choose from {', '.join(methods())}")
    return _registry()[method]


@cache
def _registry() -> dict[str, Method]:
    known = {method.name: method for method in _BUILT_IN}
    for point in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda point: point.name):
        if point.name in known:
            warn(f"the consensus method {point.name!r} of {point.value} is ignored: name taken")
            continue
        try:
            known[point.name] = _from_signature(point.name, point.load())
        except Exception as error:  # another package's fault must not disable ours
            warn(f"the consensus method {point.name!r} of {point.value} failed to load: {error}")
    return known


def _from_signature(name: str, function: Callable[..., Any]) -> Method:
    _, *keywords = inspect.signature(function).parameters.values()
    defaults = {keyword.name: keyword.default for keyword in keywords}
    return Method(
        name,
        (inspect.getdoc(function) or name).splitlines()[0],
        function,
        tuple(
            Option(key, type(default), default)
            for key, default in defaults.items()
            if key not in STANDARD and isinstance(default, bool | int | float | str)
        ),
        needs_k=defaults.get("n_clusters") is inspect.Parameter.empty,
        takes_links={"must_link", "cannot_link"} <= defaults.keys(),
        uses_X="X" in defaults,
        needs_X=defaults.get("X") is inspect.Parameter.empty,
    )
