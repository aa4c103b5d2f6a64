"""The consensus functions by name, with what each needs, takes and can be told."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any

from fibseg._base.errors import InputError, warn
from fibseg._base.notes import Kind
from fibseg._base.settings import Settings
from fibseg.ensemble import options as declared
from fibseg.ensemble.options import Option, options_of

ENTRY_POINT_GROUP = "fibseg.consensus"
STANDARD = ("n_clusters", "X", "weights", "must_link", "cannot_link", "random_state")


@dataclass(frozen=True)
class ConsensusMethod:
    """What `describe` tells of a consensus function. ``max_objects`` counts distinct rows."""

    name: str
    summary: str
    _source: str | Callable[..., Any] = field(repr=False)  # ours are imported on first use
    _model: type[Settings] | None = field(default=None, repr=False)
    options: tuple[Option, ...] = ()
    needs_k: bool = False
    takes_links: bool = False
    uses_X: bool = False
    needs_X: bool = False
    max_objects: int | None = None

    def _settings(self, given: dict[str, Any]) -> dict[str, Any]:
        defaults = {option.name: option.default for option in self.options}
        for name in given.keys() - defaults.keys():
            raise InputError(
                f"{self.name} has no option {name!r}; it has {', '.join(defaults) or 'none'}"
            )
        return defaults | given if self._model is None else dict(self._model(**given))

    def _function(self) -> Callable[..., Any]:
        if callable(self._source):
            return self._source
        module, name = self._source.split(".")
        return getattr(import_module(f"fibseg.ensemble._consensus.{module}"), name)


def _ours(
    name: str, summary: str, source: str, model: type[Settings] = Settings, **traits: Any
) -> ConsensusMethod:
    return ConsensusMethod(name, summary, source, model, options_of(model), **traits)


# fmt: off
_BUILT_IN = (
    _ours("bok", "The partition nearest to all the others", "median.best_of_k",
          declared.SetMedianOptions),
    _ours("boem", "Best one-element moves toward the median", "median.one_element_moves",
          declared.MedianOptions, takes_links=True),
    _ours("annealing", "Simulated annealing toward the median", "median.annealing",
          declared.AnnealingOptions, takes_links=True),
    _ours("eac-sl", "Single linkage on the co-association", "linkage.single",
          takes_links=True, max_objects=10_000),
    _ours("eac-al", "Average linkage on the co-association", "linkage.average",
          declared.LinkageOptions, takes_links=True),
    _ours("cspa", "Balanced cut of the co-association graph", "graphs.cspa",
          declared.CutOptions, needs_k=True, max_objects=2500),
    _ours("hgpa", "Balanced cut through the fewest clusters", "graphs.hgpa",
          declared.CutOptions, needs_k=True, max_objects=50_000),
    _ours("mcla", "Groups of alike clusters compete for the objects", "graphs.mcla",
          declared.CutOptions, needs_k=True),
    _ours("qmi", "Quadratic mutual information, by k-means on the labels", "centres.qmi",
          declared.RestartOptions, needs_k=True),
    _ours("wpck", "Annealing toward the weighted mean under a kernel", "wpck.wpck",
          declared.CoolingOptions, takes_links=True, uses_X=True),
    _ours("voting", "Labels matched by the Hungarian method, then a vote", "centres.voting"),
    _ours("nmf", "Non-negative factors of the co-association", "factors.nmf",
          declared.FactorOptions, needs_k=True),
    _ours("mixture", "Mixture of multinomials over the labels", "centres.mixture",
          declared.RestartOptions),
    _ours("genetic", "Genetic search for the median", "genetic.genetic",
          declared.GeneticOptions, takes_links=True),
    _ours("random-walker", "Seeds where the partitions agree, a random walk for the rest",
          "walker.random_walker", declared.WalkOptions, takes_links=True, uses_X=True),
    _ours("sopd-boem", "One-element moves on the sum of pairwise distances", "median.sopd_moves",
          declared.MedianOptions, takes_links=True),
    _ours("sopd-annealing", "Annealing on the sum of pairwise distances", "median.sopd_annealing",
          declared.AnnealingOptions, takes_links=True),
    _ours("sdp", "Semidefinite relaxation of clustering the label strings", "factors.sdp",
          declared.SolverOptions, needs_k=True, max_objects=400),
    _ours("auto", "The suitable method whose result is nearest to the ensemble", "auto.auto",
          declared.MedianOptions, takes_links=True, uses_X=True),
)
# fmt: on


def methods() -> list[str]:
    """Return the names of all consensus functions.

    Returns
    -------
    list of str
        Those of other packages come last.

    Examples
    --------
    >>> methods()[:3]
    ['bok', 'boem', 'annealing']
    """
    return list(_registry())


def describe(method: str) -> ConsensusMethod:
    """Tell what a consensus function needs and takes.

    Parameters
    ----------
    method : str
        The consensus function, one of `methods`.

    Returns
    -------
    ConsensusMethod
        It has ``summary``, ``needs_k``, ``takes_links``, ``uses_X``, ``needs_X``, ``max_objects``
        and ``options``.

    Examples
    --------
    >>> [(option.name, option.default) for option in describe("annealing").options]
    [('metric', 'auto'), ('sweeps', 60), ('heat', 1.0)]
    """
    if not isinstance(method, str) or method not in _registry():
        raise InputError(
            f"there is no method {method!r}", way_out=f"choose from {', '.join(methods())}"
        )
    return _registry()[method]


@cache
def _registry() -> dict[str, ConsensusMethod]:
    known = {method.name: method for method in _BUILT_IN}
    for point in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda point: point.name):
        if point.name in known:
            warn(
                Kind.IGNORED,
                f"the consensus method {point.name!r} of {point.value} is ignored: name taken",
            )
            continue
        try:
            known[point.name] = _from_signature(point.name, point.load())
        except Exception as error:  # another package's fault must not disable ours
            warn(
                Kind.IGNORED,
                f"the consensus method {point.name!r} of {point.value} failed to load: {error}",
            )
    return known


def _from_signature(name: str, function: Callable[..., Any]) -> ConsensusMethod:
    _, *keywords = inspect.signature(function).parameters.values()
    defaults = {keyword.name: keyword.default for keyword in keywords}
    return ConsensusMethod(
        name,
        (inspect.getdoc(function) or name).splitlines()[0],
        function,
        options=tuple(
            Option(key, type(default), default)
            for key, default in defaults.items()
            if key not in STANDARD and isinstance(default, bool | int | float | str)
        ),
        needs_k=defaults.get("n_clusters") is inspect.Parameter.empty,
        takes_links={"must_link", "cannot_link"} <= defaults.keys(),
        uses_X="X" in defaults,
        needs_X=defaults.get("X") is inspect.Parameter.empty,
    )
