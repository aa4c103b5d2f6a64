"""The study's output folder: one batch at a time, and nobody else's files replaced."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from fibseg import __version__
from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.io.atomic import scratch_folder, staged_file
from fibseg.io.output_folder import OutputFolder, output_folder, sole_writer

DESCRIPTION = "dataset_description.json"
PAGE, BUNDLES, PROFILES, PROVENANCE = "index.html", "bundles.csv", "profiles.csv", "provenance.json"
AFQ_NODES, AFQ_SUBJECTS = "afq/nodes.csv", "afq/subjects.csv"

_PREFIX = "study_"  # of its list of files, so that a single scan's results there are not ours


def is_own_output(folder: Path) -> bool:
    return _described_version(folder) is not None


def last_provenance(out: Path) -> dict[str, Any]:
    """Return what the last finished run recorded, if anything."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((out / PROVENANCE).read_bytes()))
    return {}


def check_output(out: Path, study: Path) -> None:
    if out == study.resolve() or ((out / DESCRIPTION).exists() and not is_own_output(out)):
        raise InputError(
            "holds another dataset",
            about=out,
            way_out="choose a folder for the results alone",
            kind=Kind.WOULD_LOSE_WORK,
        )


@contextmanager
def claimed(out: Path, *, afq: bool) -> Iterator[None]:
    """Hold the folder for one run, once it is sure that the study's own files can be written."""
    names = [PAGE, BUNDLES, PROFILES, PROVENANCE, *([AFQ_NODES, AFQ_SUBJECTS] if afq else [])]
    with ExitStack() as stack:
        with scratch_folder(out) as scratch:
            stack.enter_context(sole_writer(out))
            OutputFolder(out, scratch, _PREFIX).check(names)
            if not (out / DESCRIPTION).exists():
                describe_dataset(out)
        yield


@contextmanager
def study_output(out: Path) -> Iterator[OutputFolder]:
    with output_folder(out, prefix=_PREFIX) as output:
        output.outdates = lambda name: name in (AFQ_NODES, AFQ_SUBJECTS)
        yield output
    # People add authors and a licence to the description, and it is then theirs.
    version = _described_version(out)
    if version != __version__ and (out / DESCRIPTION).read_text() == _description(version):
        describe_dataset(out)


def describe_dataset(out: Path) -> None:
    """Mark the folder as a BIDS derivative."""
    with staged_file(out / DESCRIPTION) as scratch:
        scratch.write_text(_description(__version__))


def _description(version: str | None) -> str:
    description = {
        "Name": "fibseg",
        "BIDSVersion": "1.9.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "fibseg", "Version": version}],
    }
    return json.dumps(description, indent=1)


def _described_version(folder: Path) -> str | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        maker = json.loads((folder / DESCRIPTION).read_bytes())["GeneratedBy"][0]
        return str(maker.get("Version")) if maker["Name"] == "fibseg" else None
    return None
