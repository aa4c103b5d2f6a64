"""Sending through a slow link, and to a PACS that stops reading."""

import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress

import pytest
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import EncapsulatedPDFStorage, ExplicitVRLittleEndian, generate_uid
from pynetdicom import AE, evt
from pynetdicom.dul import DULServiceProvider

from fibseg._base.errors import InputError
from fibseg._base.progress import Cancelled, listening
from fibseg.io.dicom import send

SIZE = 6_000_000
pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    for name, size in (("a", SIZE), ("b", 2)):
        dataset = Dataset()
        dataset.SOPClassUID, dataset.SOPInstanceUID = EncapsulatedPDFStorage, generate_uid()
        dataset.EncapsulatedDocument = bytes(size)
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        dataset.save_as(folder / f"{name}.dcm", enforce_file_format=True)
    return folder


@contextmanager
def pacs(*, pause=0.0, reads=float("inf"), packet=16382):
    """Yield the address of a PACS behind a relay, and an event for when that stops reading."""
    entity = AE("PACS")
    entity.add_supported_context(EncapsulatedPDFStorage)
    entity.maximum_pdu_size = packet
    handlers = [(evt.EVT_C_STORE, lambda _: 0)]
    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
    door, stuck, ends = socket.create_server(("127.0.0.1", 0)), threading.Event(), []
    door.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)

    def carry(source, sink, pause, left):
        with suppress(OSError):
            while left > 0 and (data := source.recv(2**15)):
                sink.sendall(data)
                left -= len(data)
                time.sleep(pause)
        if left <= 0:
            stuck.set()

    def relay():
        ends.extend([door.accept()[0], socket.create_connection(server.server_address)])
        threading.Thread(target=carry, args=(*ends[::-1], 0, float("inf")), daemon=True).start()
        carry(*ends, pause, reads)

    threading.Thread(target=relay, daemon=True).start()
    try:
        yield f"PACS@127.0.0.1:{door.getsockname()[1]}", stuck
    finally:
        for end in (*ends, door):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()
        server.shutdown()


def assert_no_sender_is_left():
    for thread in threading.enumerate():
        if isinstance(thread, DULServiceProvider) and thread.assoc.is_requestor:
            thread.join(10)
            assert not thread.is_alive()


@pytest.mark.parametrize("packet", [16382, 0])
def test_a_file_may_take_longer_than_the_timeout(folder, packet):
    shares = set()
    with pacs(pause=0.02, packet=packet) as (address, _), listening(lambda _, s: shares.add(s)):
        delivery = send(folder, address, timeout=2)  # the pauses add up to over 3.6 s
    assert (len(delivery.stored), delivery.refused) == (2, {})
    assert any(0.1 < share < 0.4 for share in shares)


def test_a_pacs_that_stops_reading_in_the_middle_of_a_file_is_given_up(folder):
    with pacs(reads=SIZE // 6) as (address, _):
        delivery = send(folder, address, timeout=1)
        assert_no_sender_is_left()
    assert not delivery.stored
    assert "neither took data nor answered for 1 s" in delivery.refused[folder / "a.dcm"]
    assert "connection was lost" in delivery.refused[folder / "b.dcm"]


def test_half_an_answer_is_no_answer(folder):
    with socket.create_server(("127.0.0.1", 0)) as server:
        held = []

        def stammer():
            held.append(server.accept()[0])
            held[0].sendall(b"\x02\x00\x00")

        threading.Thread(target=stammer, daemon=True).start()
        with pytest.raises(InputError, match="no DICOM answer"):
            send(folder, f"PACS@127.0.0.1:{server.getsockname()[1]}", timeout=0.5)
        assert_no_sender_is_left()
        held[0].close()


def test_it_can_be_cancelled_while_the_pacs_is_stuck(folder):
    with pacs(reads=SIZE // 6) as (address, stuck):

        def cancel(*_):
            if stuck.is_set():
                raise Cancelled

        with listening(cancel), pytest.raises(Cancelled):
            send(folder, address, timeout=3600)
        assert_no_sender_is_left()


def test_ctrl_c_ends_the_command_while_the_pacs_is_stuck(folder):
    # A test run in the background inherits a SIGINT that is ignored.
    script = "import signal, fibseg.cli; signal.signal(2, signal.default_int_handler)"
    with pacs(reads=SIZE // 6) as (address, stuck):
        command = [sys.executable, "-c", f"{script}; fibseg.cli.main()", "send", folder]
        with subprocess.Popen([*command, "--to", address], stderr=subprocess.PIPE) as sender:
            try:
                assert stuck.wait(60)
                sender.send_signal(signal.SIGINT)
                said = sender.communicate(timeout=30)[1]
            finally:
                sender.kill()
    assert (sender.returncode, said.strip()) == (130, b"error: interrupted")
