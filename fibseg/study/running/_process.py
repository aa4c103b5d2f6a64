"""The process that works on one scan: its order comes on stdin, and JSON lines go to stdout."""

import _thread
import json
import os
import pickle
import signal
import sys
import threading
import time
import warnings
from contextlib import suppress

from fibseg._base.errors import InputError
from fibseg._base.progress import listening

_BEAT_SECONDS = 0.25


def _beat(channel: int, progress: list[object]) -> None:
    """Send the progress, and stop the work once nobody listens: the run was stopped or killed."""
    with suppress(OSError):
        while True:
            os.write(channel, json.dumps({"progress": progress}).encode() + b"\n")
            time.sleep(_BEAT_SECONDS)
    _thread.interrupt_main()


def main() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    warnings.simplefilter("ignore")  # fibseg's own are collected into the record
    channel = os.dup(1)
    os.dup2(2, 1)  # what libraries print must not pass for a message
    progress: list[object] = ["Starting", 0]
    threading.Thread(target=_beat, args=(channel, progress), daemon=True).start()

    def note(stage: str, fraction: float) -> None:
        progress[:] = stage, float(fraction)

    def finish_undisturbed() -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)

    from fibseg.study.running._work import ScanWork

    job, plan, naming = pickle.load(sys.stdin.buffer)
    try:
        with listening(note):
            ScanWork(job, plan, naming, finish_undisturbed).carry_out()
    except InputError as error:
        sys.exit(f"\n{' '.join(str(error).splitlines())}")
    except MemoryError:
        sys.exit("\nthe memory ran out; run it with fewer --jobs, or where there is more")
    except OSError as error:
        sys.exit(f"\n{error.filename or job.out}: {error.strerror}; check the place and the disk")


if __name__ == "__main__":
    main()
