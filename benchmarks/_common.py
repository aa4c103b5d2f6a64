"""What the benchmarks share."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path


def data_folder() -> Path:
    beside = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("FIBSEG_TEST_DATA", beside))
    if not folder.is_dir():
        sys.exit(f"no data at {folder}; set FIBSEG_TEST_DATA")
    return folder


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def print_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
