"""Ensemble and constrained clustering, for any table.

"The thesis" in these modules is D. D. Abdala, *Ensemble and Constrained Clustering with
Applications* (Münster, 2010). Methods of other authors follow its account of them.

Partitions are a table of labels, one object a row and one partition a column; -1 is a missing
label. The public names are listed in ``__init__.pyi``, and load on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
