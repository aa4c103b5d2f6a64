"""A patient's named tracts: the atlas, and finding its tracts in a scan or a tractogram."""

import lazy_loader

# Lazily, as only the search in a scan needs dipy's trackers, which are slow to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
