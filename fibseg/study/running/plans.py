"""What is left to do for a scan: the stages whose inputs have changed since its record."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

from fibseg import __version__
from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg._base.options import Stage
from fibseg.io.checksums import checksum
from fibseg.pipeline.recipe import OPTIONS, SCAN_STAGES
from fibseg.results.kinds import CASE
from fibseg.results.results_folder import is_as_written, is_of_bundles
from fibseg.results.writing import WRITING_OPTIONS
from fibseg.study.running.inputs import checksums, inputs_of, map_inputs, option_of
from fibseg.study.running.records import Inputs, Record, ScanJob, flat, read_record

_OPTIONS = OPTIONS | WRITING_OPTIONS
# The case holds what these gave, and cannot give it back.
_FOR_GOOD = {"anonymous", "anatomy", "aligned", "trust_anatomy"}


@dataclass(frozen=True)
class Plan:
    """What to do, and why.

    Attributes
    ----------
    action
        To "revise" keeps the maps and the whole brain's fibers. To "refresh" writes a corrected
        case's results, and to "mark" only writes the report again, with the rejected tracts.
    seeks_tracts
        Whether a revision repeats the naming.
    lost
        A result is missing, or someone has changed it.
    outdated
        Why a corrected case would have been made again.
    """

    action: Literal["run", "revise", "refresh", "mark", "keep"]
    reason: str
    inputs: Inputs
    seeks_tracts: bool = True
    corrected: bool = False
    lost: bool = False
    outdated: str = ""


def make_plan(job: ScanJob, ignoring: Collection[str] = ()) -> Plan:
    """``ignoring`` names options whose values and files do not count."""
    record = read_record(job)
    if is_corrected(job, record):
        return _plan_for_correction(job, record, ignoring)
    if job.refusals and not ignoring:
        raise InputError(job.refusals[0])
    plan = _plan(job, record, ignoring) if record else Plan("run", "new", inputs_of(job))
    if plan.action == "run" and job.absent and not ignoring:
        option = option_of(min(job.absent))
        raise InputError(
            f"it is to be done again ({plan.reason}), and the file of its --{option} is not known",
            way_out=f"give --{option} again, with --subject",
            kind=Kind.MISSING_FACT,
        )
    return plan


def is_corrected(job: ScanJob, record: Record | None) -> bool:
    """Any change by a person counts, even one that leaves the bundles as they were."""
    if not (case := job.path(CASE)).is_file():
        return False
    if job.example and job.example.exists() and job.example.samefile(case):
        return True
    if record and record["case_sha256"] == checksum(case):
        return bool(record["corrected"])
    return not is_as_written(job.folder, case.name, job.prefix)


def stage_of(option: str) -> Stage:
    """What is no declared option is the example, or one of the scan's own files."""
    return _OPTIONS[option].stage if option in _OPTIONS else "name" if option == "like" else "read"


def _plan(job: ScanJob, record: Record, ignoring: Collection[str]) -> Plan:
    inputs, lost = inputs_of(job), _lost(job, record)
    if record["fibseg"] != __version__:
        return Plan("run", f"it was made by fibseg {record['fibseg']}", inputs, lost=bool(lost))
    changes = {k: why for k, why in _changes(job, record, inputs).items() if k not in ignoring}
    if not (reason := _reason(changes, lost)):
        return _plan_for_report(job, record, Plan("keep", "", inputs), ignoring)
    stages = set(map(stage_of, changes))
    seeks_tracts = "name" in stages or "n_points" in changes  # a case keeps its n_points for life
    is_anew = (
        stages & {*SCAN_STAGES, "load"}
        or _FOR_GOOD & changes.keys()
        or not all(is_of_bundles(name, job.prefix) for name in lost)
        or (seeks_tracts and not job.entry.is_scan)  # loading its fibers is no work
        or (seeks_tracts and "reverse" in job.absent)  # its orientations may have to be fitted
    )
    return Plan("run" if is_anew else "revise", reason, inputs, seeks_tracts, lost=bool(lost))


def _plan_for_correction(job: ScanJob, record: Record | None, ignoring: Collection[str]) -> Plan:
    plan = Plan("refresh", "its case was corrected", map_inputs(job), corrected=True)
    if record is None:
        return plan
    try:
        changes = _changes(job, record, inputs_of(job))
    except InputError:
        changes = _changes(job, record, plan.inputs) | {"source": "its input cannot be read"}
    written = {
        k: why for k, why in changes.items() if k in (*WRITING_OPTIONS, "maps", "name", "plan")
    }
    made = {k: why for k, why in changes.items() if k not in written and k not in ignoring}
    if record["fibseg"] not in (None, __version__):
        plan = replace(plan, outdated=f"it was made by fibseg {record['fibseg']}")
    elif record["fibseg"]:
        plan = replace(plan, outdated=made.get("source") or _reason(made, []))
    if record["case_sha256"] != checksum(job.path(CASE)) or not record["corrected"]:
        return plan
    if (writer := record["versions"]["fibseg"]) != __version__:
        return replace(plan, reason=f"it was made by fibseg {writer}")
    lost = _lost(job, record)
    if reason := _reason(written, lost):
        return replace(plan, reason=reason, lost=bool(lost))
    return _plan_for_report(job, record, replace(plan, action="keep", reason=""), ignoring)


def _plan_for_report(job: ScanJob, record: Record, kept: Plan, ignoring: Collection[str]) -> Plan:
    if record.get("rejected", {}) != job.rejected:
        return replace(kept, action="mark", reason="its verdicts changed")
    if record.get("overrides", {}) != job.overrides and not ignoring:
        return replace(kept, action="mark", reason="the settings changed")
    return kept


def _changes(job: ScanJob, record: Record, inputs: Inputs) -> dict[str, str]:
    """Return the options whose files or values differ from the record's, each with the reason."""
    before, now = checksums(record["inputs"]), checksums(inputs)
    files = [option_of(role) for role in before | now if before.get(role) != now.get(role)]
    earlier = flat(record["settings"])
    values = [name for name, value in flat(job.settings).items() if earlier.get(name) != value]
    return dict.fromkeys(values, "the settings changed") | dict.fromkeys(files, "its input changed")


def _lost(job: ScanJob, record: Record) -> list[str]:
    files = ((name, job.folder / name, sha256) for name, sha256 in record["outputs"].items())
    return [name for name, file, sha in files if not (file.is_file() and checksum(file) == sha)]


def _reason(changes: dict[str, str], lost: list[str]) -> str:
    return min(changes.values(), default="") or "".join(
        f"{n} is missing or changed" for n in lost[:1]
    )
