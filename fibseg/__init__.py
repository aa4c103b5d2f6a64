"""Find a brain's white-matter tracts, and correct them by clicking.

The names in ``__all__``, here and in ``fibseg.ensemble``, are the public interface. They load on
first use, so that the command line answers without the numeric stack.
"""

import lazy_loader

__version__ = "0.3.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
