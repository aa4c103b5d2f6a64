from . import ensemble as ensemble
from ._base.errors import FibsegWarning as FibsegWarning
from ._base.errors import InputError as InputError
from ._base.errors import LinkConflict as LinkConflict
from .case import Alignment as Alignment
from .case import Bundle as Bundle
from .case import Match as Match
from .case import Provenance as Provenance
from .case import Segmentation as Segmentation
from .case import SubBundle as SubBundle
from .case import Tract as Tract
from .case import name_like as name_like
from .commands import export as export
from .commands import run as run
from .commands import segment as segment
from .commands import track as track
from .data.fibers import Fibers as Fibers
from .data.regions import Region as Region
from .data.regions import Sphere as Sphere
from .data.volume import Volume as Volume
from .io.tractograms import load_fibers as load_fibers
from .io.tractograms import save_fibers as save_fibers
from .results.measuring import measure as measure
from .study.runner import batch as batch
from .tracts.mcpd import mcpd as mcpd
from .tracts.selection import select as select

__version__: str
