import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from fibseg.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real scans, atlases and files from other tools."""
    beside = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("FIBSEG_TEST_DATA", beside))
    if not folder.is_dir():
        # In CI a skip would pass for success, though most of the real checks had not run.
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"no test data at {folder}; set FIBSEG_TEST_DATA")
    return folder


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run a fibseg command in this process."""

    def run(*arguments):
        with pytest.raises(SystemExit) as exit_:
            main([str(argument) for argument in arguments])
        return Outcome(exit_.value.code, *capsys.readouterr())

    return run
