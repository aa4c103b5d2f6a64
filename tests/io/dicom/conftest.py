import pytest

from fibseg.io.dicom import open_study
from tests.dicom_forms import unzip


@pytest.fixture(scope="session")
def unpacked(data, tmp_path_factory):
    """Return the files of a real study, unpacked once. Copy them before changing any."""
    root = tmp_path_factory.mktemp("studies")

    def files(name):
        if not (root / name).exists():
            unzip(data / "dicom" / f"{name}.zip", root / name)
        return sorted((root / name / "DICOM").iterdir())

    return files


@pytest.fixture(scope="module")
def xa30(data):
    with open_study(data / "dicom" / "siemens_xa30_study.zip") as study:
        yield study
