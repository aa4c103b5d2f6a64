"""DICOM: reading a hospital's studies, writing results for it, and sending them to its PACS.

Names are loaded when first used, so that asking `is_dicom` does not import pydicom.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
