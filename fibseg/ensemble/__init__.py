"""Ensemble and constrained clustering, for any table.

Partitions are a table of labels, one object a row and one partition a column; -1 is a missing
label. The names load on first use.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "generate": "_generation",
    "cop_kmeans": "_constrained_kmeans",
    "copgb_kmeans": "_constrained_kmeans",
    "learn_metric": "_metric_learning",
    "consensus": "_combine",
    "combine": "_combine",
    "methods": "_registry",
    "describe": "_registry",
    "ConsensusClustering": "_estimator",
    "distance": "_measures",
    "compare": "_measures",
    "coassociation": "_indices",
    "pairwise_distances": "_indices",
    "variability": "_indices",
    "anmi": "_indices",
    "acc": "_indices",
    "sopd_index": "_indices",
    "sum_of_distances": "_bounds",
    "lower_bound": "_bounds",
    "deviation": "_bounds",
    "closure": "_constraints",
    "soft_closure": "_constraints",
    "draw_links": "_constraints",
    "link_relevance": "_constraints",
    "link_coherence": "_constraints",
    "generate_segmentations": "_segmenters",
    "combine_segmentations": "_images",
    "plot_partitions": "_plots",
    "plot_coassociation": "_plots",
}

__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
