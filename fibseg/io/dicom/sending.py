"""Storing files in a PACS."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from pydicom import Dataset
from pydicom.uid import UID, ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import AE
from pynetdicom.association import Association
from pynetdicom.status import STORAGE_SERVICE_CLASS_STATUS, code_to_category

from fibseg._base.errors import InputError, warn
from fibseg._base.notes import Kind
from fibseg._base.progress import Cancelled, report
from fibseg.io.dicom.detection import PathLike, files_under, is_dicom_file
from fibseg.io.dicom.headers import read_file, read_header, text
from fibseg.io.dicom.link import Link, Stalled

_TITLE = r"[ -\[\]-~]{1,16}"  # printable ASCII without the backslash
_ADDRESS = re.compile(rf"({_TITLE})@(\[[0-9a-fA-F:]+\]|[\w.-]+):([0-9]{{1,5}})")
_MOST_CONTEXTS = 128  # kinds of file that one connection can offer
_CONNECT_SECONDS = 10
_LOST = "not sent, as the connection was lost"


@dataclass(frozen=True)
class Delivery:
    """The files that the PACS confirmed, and for each of the others the reason."""

    stored: list[Path] = field(default_factory=list)
    refused: dict[Path, str] = field(default_factory=dict)


def send(folder: PathLike, to: str, *, calling: str = "FIBSEG", timeout: float = 60) -> Delivery:
    """Store the DICOM files under a folder in the PACS ``AET@HOST:PORT``.

    ``calling`` is our own AE title. It gives up once the PACS has neither taken data nor answered
    for ``timeout`` seconds, however long a file takes.
    A PACS that cannot be reached, or that rejects the connection, raises `InputError`.
    """
    address = _ADDRESS.fullmatch(to)
    if not address or not address[1].strip() or not 0 < int(address[3]) < 2**16:
        raise InputError(
            f"{to!r} is no PACS address", way_out="write AET@HOST:PORT, as in PACS@pacs:104"
        )
    if not re.fullmatch(_TITLE, calling) or not calling.strip():
        raise InputError(f"{calling!r} is no AE title", way_out="give 1 to 16 ASCII characters")
    delivery = Delivery()
    if not (kinds := _kinds_of_files(Path(folder), delivery)):
        return delivery
    entity = AE(calling)
    entity.connection_timeout = min(timeout, _CONNECT_SECONDS)
    entity.acse_timeout = timeout + _CONNECT_SECONDS  # the link gives up sooner
    entity.dimse_timeout = entity.network_timeout = None
    for sop_class, syntax in list(dict.fromkeys(kinds.values()))[:_MOST_CONTEXTS]:
        # Every PACS takes implicit VR, into which uncompressed files are recoded on the way.
        is_plain = syntax in (ExplicitVRLittleEndian, ImplicitVRLittleEndian)
        syntaxes = [ExplicitVRLittleEndian, ImplicitVRLittleEndian] if is_plain else [syntax]
        entity.add_requested_context(sop_class, syntaxes)
    link = Link(timeout)
    try:
        association = _connect(entity, address, link)
        accepted = {context.abstract_syntax for context in association.accepted_contexts}
        is_alive = True
        for count, (file, (sop_class, _)) in enumerate(kinds.items()):
            report("Sending", count / len(kinds))
            if sop_class not in accepted:
                delivery.refused[file] = f"the PACS does not accept {sop_class.name}"
            elif not (is_alive and association.is_established):
                delivery.refused[file] = _LOST
            else:
                is_alive = _store(association, link, file, delivery, (count, len(kinds)))
        if is_alive:
            with suppress(Stalled):  # every file has its answer already
                link.run(association.release, partial(report, "Sending", 1))
    finally:
        link.cut()
    return delivery


def _kinds_of_files(folder: Path, delivery: Delivery) -> dict[Path, tuple[UID, UID]]:
    """Return each file's class and encoding, and note the files that are damaged."""
    kinds = {}
    for file in files_under(folder) if folder.is_dir() else filter(Path.is_file, [folder]):
        if file.suffix.lower() == ".dcm" or is_dicom_file(file):
            header = read_header(file)
            sop_class = UID(text(header, "SOPClassUID"))
            syntax = text(getattr(header, "file_meta", Dataset()), "TransferSyntaxUID")
            if sop_class.is_valid and text(header, "SOPInstanceUID"):
                kinds[file] = sop_class, UID(syntax or ImplicitVRLittleEndian)
            elif "DirectoryRecordSequence" not in header:
                delivery.refused[file] = "not sent, as the file is damaged"
    if not kinds and not delivery.refused:
        raise InputError(
            "it holds no DICOM files",
            about=folder,
            way_out="export some with --export dicom-seg",
            kind=Kind.UNREADABLE,
        )
    return kinds


def _connect(entity: AE, address: re.Match[str], link: Link) -> Association:
    host, port = address[2].strip("[]"), int(address[3])
    associate = partial(
        entity.associate, host, port, ae_title=address[1], evt_handlers=link.handlers
    )
    try:
        association = link.run(associate, partial(report, "Connecting"))
    except Stalled:
        raise _unreachable(address, link) from None
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"cannot reach the PACS ({error})",
            about=address[0],
            way_out="check the host",
            kind=Kind.UNAVAILABLE,
        ) from None
    if association.is_rejected:
        answer = association.acceptor.primitive
        raise InputError(
            f"the PACS rejects the connection ({getattr(answer, 'reason_str', '')})",
            about=address[0],
            way_out=f"check its AE title, and that it knows ours, {entity.ae_title}",
            kind=Kind.UNAVAILABLE,
        )
    if not association.is_established and not association.rejected_contexts:
        raise _unreachable(address, link)
    return association


def _unreachable(address: re.Match[str], link: Link) -> InputError:
    cause = "it gave no DICOM answer" if link.was_opened else "nothing answers there"
    return InputError(
        f"cannot reach the PACS ({cause}), so nothing was sent",
        about=address[0],
        way_out="check the host and the port, and that it runs",
        kind=Kind.UNAVAILABLE,
    )


def _store(
    association: Association, link: Link, file: Path, delivery: Delivery, place: tuple[int, int]
) -> bool:
    """Send one file of so many, note what became of it, and tell whether the PACS is there."""

    def tell() -> None:
        report("Sending", (place[0] + min(link.sent / size, 1)) / place[1])

    try:
        size = file.stat().st_size
        dataset = read_file(file)
        if _is_cut_short(dataset):
            raise ValueError("the file is cut short")
        answer = link.run(partial(association.send_c_store, dataset), tell)
    except Cancelled:
        raise
    except Stalled:
        delivery.refused[file] = (
            f"not confirmed, as the PACS neither took data nor answered for {link.timeout:g} s"
        )
        return False
    except Exception as error:  # a damaged file, or one whose compression the PACS does not take
        is_alive = association.is_established  # it may have ended while the file was read
        delivery.refused[file] = f"not sent: {error}" if is_alive else _LOST
        return is_alive
    if "Status" not in answer:
        delivery.refused[file] = "the connection was lost before the PACS confirmed it"
        return False
    meaning = STORAGE_SERVICE_CLASS_STATUS.get(answer.Status, ("", ""))[1] or "no reason given"
    said = ", ".join(filter(None, (meaning, text(answer, "ErrorComment"))))
    category = code_to_category(answer.Status)
    if category in ("Success", "Warning"):
        delivery.stored.append(file)
        if category == "Warning":
            warn(Kind.INCOMPLETE, f"the PACS stored files with a warning: {said}")
    else:
        delivery.refused[file] = f"the PACS answered {answer.Status:04X} ({said})"
    return True


def _is_cut_short(dataset: Dataset) -> bool:
    """pydicom reads a last field that ends too soon without complaint."""
    last = dataset.get_item(max(dataset.keys()))
    stated = getattr(last, "length", 0)
    return stated != 0xFFFFFFFF and isinstance(last.value, bytes) and len(last.value) < stated
