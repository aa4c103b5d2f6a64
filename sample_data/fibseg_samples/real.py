"""Real data that comes with dipy, or through it."""

import io
import zipfile
from pathlib import Path

import dipy.data
import numpy as np
from dipy.data.fetcher import FetcherError
from nibabel.streamlines import TrkFile

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg._base.progress import report
from fibseg.data.fibers import Fibers

_BUNDLES = {
    "AF_L": "Arcuate fasciculus left",
    "CST_R": "Corticospinal tract right",
    "CC_ForcepsMajor": "Forceps major",
}


def dipy_bundles() -> Fibers:
    """Return three bundles of one person, which dipy ships, with one group for each."""
    lines: list[np.ndarray] = []
    groups = {}
    with zipfile.ZipFile(dipy.data.get_fnames(name="minimal_bundles")) as archive:
        for file, name in _BUNDLES.items():
            bundle = TrkFile.load(io.BytesIO(archive.read(f"sub_1/{file}.trk"))).streamlines
            groups[name] = len(lines) + np.arange(len(bundle))
            lines.extend(bundle)
    fibers = Fibers(lines)
    fibers.groups = groups
    return fibers


def fetch_scan() -> Path:
    """Download the Stanford HARDI scan into dipy's folder, unless it is there; return its path."""
    report("Downloading the Stanford HARDI scan")
    try:
        _, folder = dipy.data.fetch_stanford_hardi()
    except (FetcherError, OSError) as error:
        raise InputError(
            f"the Stanford HARDI scan could not be downloaded ({error})",
            way_out="check the connection, or open the phantom, which needs none",
            kind=Kind.UNAVAILABLE,
        ) from error
    return Path(folder) / "HARDI150.nii.gz"
