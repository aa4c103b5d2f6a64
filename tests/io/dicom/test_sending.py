import shutil
import socket

import pydicom
import pytest

from fibseg._base.errors import InputError
from fibseg._base.progress import listening
from fibseg.io.dicom import Target, open_study, send, write_report
from tests import dicom_forms as forms
from tests.io.dicom.judges import KINDS, export, sample_items

NO_SURFACES = """
function ReceivedInstanceFilter(dicom)
  if dicom.PatientID == 'CHOOSY' and dicom.SOPClassUID == '1.2.840.10008.5.1.4.1.1.66.5' then
    error('no surfaces')
  end
  return true
end
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    forms.write_classic(folder / "in", forms.ramp(shape=(21, 26, 4), size=(2, 2.5, 9)))
    with open_study(folder / "in") as study:
        target = Target(study.series[0])
        for kind in KINDS:
            export(kind, target, sample_items(), folder / "out")
        write_report(target, b"%PDF-1.4\n", folder / "out")
    (folder / "out" / "tracts.csv").write_text("no DICOM")
    return folder / "out"


@pytest.fixture(scope="module")
def pacs(tmp_path_factory):
    with forms.Orthanc(tmp_path_factory.mktemp("pacs"), NO_SURFACES) as pacs:
        yield pacs


def test_every_kind_arrives_whole(cli, results, pacs):
    done = cli("send", results, "--to", pacs.address)
    assert (done.status, done.err) == (0, "")
    assert done.out.startswith("Stored 16 of 16 files")
    stored = pacs.stored()
    for sent in map(pydicom.dcmread, results.rglob("*.dcm")):
        assert stored[sent.SOPInstanceUID] == sent


def test_each_refusal_is_reported_and_the_rest_is_stored(cli, results, pacs, tmp_path):
    folder = shutil.copytree(results, tmp_path / "out")
    forms.edit(folder.rglob("surface-*"), PatientID="CHOOSY")
    forms.edit([folder / "report.dcm"], SOPClassUID="2.25.7")
    cut = folder / "dicom-burned" / "grey-0002.dcm"
    cut.write_bytes(cut.read_bytes()[:-100])
    (folder / "empty.dcm").touch()
    done = cli("send", folder, "--to", pacs.address)
    assert (done.status, done.out[:15]) == (1, "Stored 10 of 17")
    assert len(done.err.splitlines()) == 7
    assert done.err.count("the PACS answered A700") == 4
    assert "report.dcm: the PACS does not accept 2.25.7" in done.err
    assert "grey-0002.dcm: not sent: the file is cut short" in done.err
    assert "empty.dcm: not sent" in done.err
    alone = send(folder / "report.dcm", pacs.address)
    assert not alone.stored and "does not accept" in alone.refused[folder / "report.dcm"]


def test_a_wrong_title_is_rejected(results, pacs):
    with pytest.raises(InputError, match=r"rejects the connection \(Called AE title"):
        send(results, pacs.address.replace("ORTHANC", "OTHER"))


def test_a_pacs_that_dies_midway_and_is_then_down(cli, results, tmp_path):
    with forms.Orthanc(tmp_path) as pacs:
        with listening(lambda _, done: done == 0.25 and pacs.kill()):
            delivery = send(results, pacs.address, timeout=5)
        assert (len(delivery.stored), len(delivery.refused)) == (4, 12)
        assert not [why for why in delivery.refused.values() if "connection was lost" not in why]
        uids = {pydicom.dcmread(file).SOPInstanceUID for file in delivery.stored}
        assert uids == set(pacs.stored())
    done = cli("send", results, "--to", pacs.address)
    assert done.status == 2 and len(done.err.splitlines()) == 1
    assert "nothing was sent" in done.err


def test_a_silent_server_is_given_up(results):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"PACS@127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(InputError, match="no DICOM answer"):
            send(results, address, timeout=0.2)


@pytest.mark.parametrize(
    "address", ["127.0.0.1:104", "A@127.0.0.1", "A@127.0.0.1:70000", "A" * 17 + "@127.0.0.1:1"]
)
def test_a_malformed_address_is_refused(tmp_path, address):
    with pytest.raises(InputError, match="AET@HOST:PORT"):
        send(tmp_path, address)
