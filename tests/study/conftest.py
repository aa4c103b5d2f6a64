import pytest

from fibseg._base.errors import silenced
from fibseg.study.running import memory, supervisor
from fibseg.study.running._work import ScanWork


@pytest.fixture(scope="module")
def in_process():
    """Work on scans in this process, one at a time. A process for each costs seconds of imports."""

    def work(job, plan, naming, *_):
        with silenced():
            ScanWork(job, plan, naming, lambda: None).carry_out()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(supervisor, "_run_process", work)
        patch.setattr(memory, "free", lambda: 0)
        yield
