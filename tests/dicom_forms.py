"""DICOM in the forms that the real studies lack: classic slices, T2, FLAIR, CT, Segmentation.

Nothing here uses fibseg's own DICOM code, so tests can judge that code by it.
"""

import copy
import json
import shutil
import socket
import subprocess
import zipfile
from pathlib import Path

import dcm2niix
import nibabel as nib
import numpy as np
import pydicom
import pytest
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from scipy.spatial.transform import Rotation

from fibseg.data.volume import Volume

LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
AXES = {  # columns: along a row, down a column, and from slice to slice, in LPS
    "axial": np.eye(3),
    "sagittal": np.array([[0, 0, 1.0], [1, 0, 0], [0, -1, 0]]),
    "coronal": np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]),
    "oblique": Rotation.from_euler("xyz", [20, -15, 30], degrees=True).as_matrix(),
    "tilted": np.array([[1, 0, 0], [0, np.cos(0.3), 0], [0, -np.sin(0.3), 1]]),  # a CT's gantry
}
TIMING = {"T1": (10, 500, None), "T2": (100, 4000, None), "FLAIR": (120, 9000, 2500)}
PATIENT = {
    "PatientName": "Test^Forms",
    "PatientID": "FORMS",
    "PatientBirthDate": "19000101",
    "PatientSex": "O",
    "StudyInstanceUID": "2.25.1",
    "StudyDate": "20200131",
    "StudyTime": "120000",
    "StudyID": "1",
    "AccessionNumber": "",
    "ReferringPhysicianName": "",
}


def need(program):
    """Return the path of a program that judges our files, or skip the test."""
    found = shutil.which(program) or shutil.which(program, path="/usr/sbin")
    return found or pytest.skip(f"{program} is not installed")


def unzip(archive, folder):
    with zipfile.ZipFile(archive) as opened:
        opened.extractall(folder)
    return folder


def patient_of(file):
    """Return the fields with which a new series joins the study of this file."""
    header = pydicom.dcmread(file, stop_before_pixels=True)
    return {keyword: header.get(keyword, "") for keyword in PATIENT}


def edit(files, **fields):
    """Set fields in place, valid or not; None removes one."""
    with pydicom.config.disable_value_validation():
        for file in files:
            dataset = pydicom.dcmread(file)
            for keyword, value in fields.items():
                dataset.pop(keyword, None)
                if value is not None:
                    setattr(dataset, keyword, value)
            dataset.save_as(file)


def run_dcm2niix(folder, out):
    """Return the images that dcm2niix makes of a folder, by the names it gives their series."""
    out.mkdir(parents=True)
    options = ["-g", "i", "-z", "n", "-f", "%s", "-o", out, folder]
    subprocess.run([dcm2niix.bin, *options], check=True, capture_output=True)
    return {path.stem: nib.load(path) for path in out.glob("*.nii")}


def affine_of(axes, shape, size=(2, 2, 2), centre=(0, 0, 0)):
    """Return the RAS+ affine of slices that lie as ``AXES[axes]`` says."""
    affine = np.eye(4)
    affine[:3, :3] = LPS[:3, :3] @ AXES[axes] * size
    affine[:3, 3] = centre - affine[:3, :3] @ (np.array(shape) - 1) / 2
    return affine


def ramp(axes="axial", shape=(21, 26, 16), size=(2, 2.5, 3)):
    """Return an image whose values tell their place, so that any flip or shift shows."""
    affine = affine_of(axes, shape, size, centre=(3, -5, 7))
    points = nib.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))
    return Volume(np.rint(ramp_at(points)).astype(np.int16), affine)


def ramp_at(points):
    return 1000 + points @ [9.0, 5.0, 3.0]


def with_contrast(t1, kind):
    """Return a T1 with the contrast of a T2, FLAIR or CT, roughly."""
    level = t1.data / np.percentile(t1.data, 99)
    tissue = {
        "T2": np.interp(level, [0.03, 0.15, 0.4, 0.7], [0, 900, 500, 300]),
        "FLAIR": np.interp(level, [0.15, 0.35, 0.7], [0, 600, 400]),
        "CT": np.interp(level, [0.03, 0.08, 0.15, 0.4, 0.7, 1], [-1000, 900, 5, 40, 28, -80]),
    }
    return Volume(tissue[kind].astype(np.int16), t1.affine)


def write_classic(folder, volume, kind="T1", number=2, **fields):
    """Write a file for each slice along the third axis, and return the files in order."""
    folder.mkdir(parents=True, exist_ok=True)
    affine = LPS @ volume.affine
    size = np.linalg.norm(affine[:3, :3], axis=0)
    common = Dataset()
    common.SpecificCharacterSet = "ISO_IR 192"
    common.SeriesInstanceUID, common.FrameOfReferenceUID = uid.generate_uid(), uid.generate_uid()
    common.SeriesNumber, common.SeriesDescription = number, f"{kind} head"
    common.Manufacturer = common.PositionReferenceIndicator = ""
    common.PatientPosition, common.BodyPartExamined = "HFS", "BRAIN"
    common.ImageType = ["ORIGINAL", "PRIMARY", "AXIAL" if kind == "CT" else "OTHER"]
    common.ImageOrientationPatient = _decimals((affine[:3, :2] / size[:2]).T.ravel())
    common.PixelSpacing, common.SliceThickness = _decimals(size[1::-1]), f"{size[2]:.6f}"
    common.Columns, common.Rows = volume.data.shape[:2]
    common.SamplesPerPixel, common.PhotometricInterpretation = 1, "MONOCHROME2"
    common.BitsAllocated, common.BitsStored, common.HighBit = 16, 16, 15
    common.PixelRepresentation = 0
    if kind == "CT":
        common.SOPClassUID, common.Modality = uid.CTImageStorage, "CT"
        common.RescaleIntercept, common.RescaleSlope = -1024, 1
        common.KVP, common.AcquisitionNumber = 120, 1
    else:
        common.SOPClassUID, common.Modality = uid.MRImageStorage, "MR"
        common.EchoTime, common.RepetitionTime, inversion = TIMING[kind]
        common.ScanningSequence, common.SequenceVariant = "IR" if inversion else "SE", "NONE"
        common.ScanOptions, common.MRAcquisitionType, common.EchoTrainLength = "", "3D", 1
        if inversion:
            common.InversionTime = inversion
    files = []
    with pydicom.config.disable_value_validation():
        common.update(PATIENT | fields)
        for index in range(volume.data.shape[2]):
            one = copy.deepcopy(common)
            one.SOPInstanceUID, one.InstanceNumber = uid.generate_uid(), index + 1
            one.ImagePositionPatient = _decimals((affine @ [0, 0, index, 1])[:3])
            stored = volume.data[:, :, index].T + (1024 if kind == "CT" else 0)
            one.PixelData = stored.astype("<u2").tobytes()
            one.file_meta = FileMetaDataset()
            one.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
            files.append(folder / f"S{number}I{index + 1:04}")
            one.save_as(files[-1], enforce_file_format=True)
    return files


def write_segmentation(path, slices, masks, form="BINARY", number=300):
    """Write masks, by their labels, on the voxels of classic ``slices``, through highdicom."""
    import highdicom as hd
    from pydicom.sr.codedict import codes

    descriptions = [
        hd.seg.SegmentDescription(count, label, codes.SCT.Tissue, codes.SCT.Neoplasm, "MANUAL")
        for count, label in enumerate(masks, 1)
    ]
    pixels = np.stack([mask.T for mask in masks.values()], axis=-1)
    hd.seg.Segmentation(
        [pydicom.dcmread(file) for file in slices],
        pixels.astype(float if form == "FRACTIONAL" else np.uint8),
        form,
        descriptions,
        uid.generate_uid(),
        number,
        uid.generate_uid(),
        1,
        *("test", "test", "1", "1"),
    ).save_as(path)
    return path


def _decimals(values):
    return [f"{value:.7f}" for value in values]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Orthanc:
    """A real PACS for the length of a ``with`` block. It stores only what comes from loopback."""

    def __init__(self, folder, script="", **settings):
        self.folder, port = folder, free_port()
        self.address = f"ORTHANC@127.0.0.1:{port}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "script.lua").write_text(script)
        usual = {
            "StorageDirectory": str(folder / "files"),
            "IndexDirectory": str(folder / "index"),
            "SyncStorageArea": False,
            "LuaScripts": [str(folder / "script.lua")],
            "HttpServerEnabled": False,
            "DicomPort": port,
            "DicomAet": "ORTHANC",
            "DicomCheckCalledAet": True,
            "DicomAlwaysAllowEcho": False,
            "DicomAlwaysAllowStore": False,
            "DicomCheckModalityHost": True,
            "DicomModalities": {"fibseg": ["FIBSEG", "127.0.0.1", port]},
        }
        (folder / "settings.json").write_text(json.dumps(usual | settings))

    def __enter__(self):
        command = [need("Orthanc"), self.folder / "settings.json"]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        log = []
        for line in self.process.stderr:
            log.append(line)
            if "Orthanc has started" in line:
                return self
        raise RuntimeError("".join(log))

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stderr.close()

    def stored(self):
        """Return what it holds, by the instances' UIDs."""
        files = filter(Path.is_file, (self.folder / "files").rglob("*"))
        datasets = (pydicom.dcmread(file) for file in files if pydicom.misc.is_dicom(file))
        return {dataset.SOPInstanceUID: dataset for dataset in datasets}
