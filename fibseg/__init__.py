"""Divide a brain's white-matter fibers into bundles.

The names in ``__all__``, here and in ``fibseg.ensemble``, are the public interface. They load on
first use, so that the command line answers without the numeric stack.
"""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

_HOMES = {
    "FibsegWarning": "fibseg._base.errors",
    "InputError": "fibseg._base.errors",
    "LinkConflict": "fibseg._base.errors",
    "Fibers": "fibseg.data.fibers",
    "Region": "fibseg.data.regions",
    "Sphere": "fibseg.data.regions",
    "Volume": "fibseg.data.volume",
    "load_fibers": "fibseg.io.tractograms",
    "save_fibers": "fibseg.io.tractograms",
    "mcpd": "fibseg.tracts.mcpd",
    "name_like": "fibseg.case",
    "batch": "fibseg.workflow.batch.runner",
    "Segmentation": "fibseg.case",
    "track": "fibseg.workflow.tracking",
    "segment": "fibseg.workflow.commands",
    "run": "fibseg.workflow.commands",
    "select": "fibseg.tracts.selection",
    "measure": "fibseg.workflow.measuring",
    "export": "fibseg.workflow.exports",
}

__all__ = [*_HOMES, "ensemble"]


def __getattr__(name: str) -> Any:
    if name == "ensemble":
        return import_module("fibseg.ensemble")
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'fibseg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
