"""Tractograms as other programs write them."""

import gzip
import io
import struct

import nibabel as nib
import numpy as np
from nibabel.streamlines import Tractogram, TrkFile
from nibabel.streamlines.trk import header_2_dtype
from scipy.io import savemat


def write_trk(path, fibers, grid, **changes):
    """Write with nibabel, then change fields of the header."""
    header = {
        "dimensions": grid.shape,
        "voxel_sizes": grid.voxel_size,
        "voxel_to_rasmm": grid.affine,
        "voxel_order": "".join(nib.aff2axcodes(grid.affine)),
    }
    TrkFile(Tractogram(list(fibers), affine_to_rasmm=np.eye(4)), header).save(path)
    content = bytearray(path.read_bytes())
    for name, value in changes.items():
        np.frombuffer(content, header_2_dtype, 1)[name] = value
    path.write_bytes(content)
    return path


def write_tt(path, blocks, **matrices):
    """Write blocks of fibers, given in voxels, in the layout of DSI Studio."""
    for number, lines in enumerate(blocks):
        packed = b""
        for line in lines:
            units = np.rint(np.array(line) * 32).astype(int)
            packed += struct.pack("<I3i", units.size, *units[0])
            packed += np.diff(units, axis=0).astype(np.int8).tobytes()
        matrices[f"track{number or ''}"] = np.frombuffer(packed, np.uint8)[:, None]
    content = io.BytesIO()
    savemat(content, matrices, format="4")
    path.write_bytes(gzip.compress(content.getvalue()))
    return path
