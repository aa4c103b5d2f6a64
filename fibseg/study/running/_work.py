"""One scan's work, inside the process that was started for it."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from fibseg import __version__
from fibseg._base.errors import InputError, collect_warnings, silenced
from fibseg._base.notes import Kind
from fibseg.case import Segmentation
from fibseg.io.atomic import files_in
from fibseg.io.checksums import checksum
from fibseg.io.images import is_image, load_volume
from fibseg.io.output_folder import OutputFolder, output_folder
from fibseg.pipeline.opening import fit_scan
from fibseg.pipeline.recipe import Recipe
from fibseg.results import results_folder as results
from fibseg.results.kinds import CASE
from fibseg.results.map_files import write_maps
from fibseg.results.running import run_fibers, run_scan, write_results
from fibseg.results.writing import Writing
from fibseg.study.running import digests
from fibseg.study.running.naming import STAGES, Naming
from fibseg.study.running.records import (
    MAP,
    RECORD,
    WRITING,
    Plan,
    Record,
    ScanJob,
    is_corrected,
    is_map,
    read_record,
    versions,
)
from fibseg.tracts.clustering.settings import clustering_settings


class ScanWork:
    """``before_publishing`` is called once all results are ready to move to their place."""

    def __init__(
        self, job: ScanJob, plan: Plan, naming: Naming, before_publishing: Callable[[], object]
    ) -> None:
        self.job, self.plan, self.naming = job, plan, naming
        self.earlier = read_record(job) or {}
        self._before_publishing = before_publishing
        self._record: Record = {
            "fibseg": __version__,
            "inputs": plan.inputs,
            "settings": job.settings,
            "corrected": False,
        }
        # For each stage of the naming, the number of steps before it, and the notes that it left.
        self._stages: dict[str, dict[str, Any]] = {}

    def carry_out(self) -> None:
        with collect_warnings() as self._warnings:
            {"run": self._run, "revise": self._revise, "refresh": self._refresh}[self.plan.action]()

    def _run(self) -> None:
        job, entry, settings = self.job, self.job.entry, self.job.settings
        keywords = settings["segmentation"] | {
            "name": entry.name,
            "anonymous": settings["anonymous"],
            "maps": self._maps(),
            "anatomy": job.files.get("anatomy", settings["anatomy"]),
            "aligned": settings["aligned"],
        }
        writing = self._writing(prepare=self._name, finish=self._finish)
        if not entry.is_scan:
            keywords |= {"space": settings["space"], "reference": job.files.get("reference")}
            run_fibers(entry.source, job.folder, Recipe.of(**keywords), writing)
            return
        run_scan(entry.source, job.folder, Recipe.of(**keywords, **self._tracking()), writing)

    def _tracking(self) -> dict[str, Any]:
        job, entry = self.job, self.job.entry
        return job.settings["tracking"] | {
            "mask": entry.mask,
            "series": entry.dicom and entry.dicom.series,
            "reverse": job.files.get("reverse", job.settings["reverse"]),
            "orientations": self.naming.atlas is not None,
        }

    def _revise(self) -> None:
        """Take back the steps that no longer hold, and keep the maps and all other fibers."""
        job, before = self.job, self.earlier["settings"]
        wanted = clustering_settings(**job.settings["segmentation"]).keywords()
        with silenced():  # an image that is away is one that is about to be replaced
            case = Segmentation.load(job.path(CASE))
        same = [before[stage] == job.settings[stage] for stage in STAGES]
        kept = 0 if wanted["n_points"] != case.n_points else [*same, False].index(False)
        self._stages = {stage: self.earlier["stages"][stage] for stage in STAGES[:kept]}
        for stage in STAGES[kept:]:
            earlier = self.earlier["stages"][stage]
            while len(case.history) > earlier["steps"]:
                case.undo()
            case.warnings = [note for note in case.warnings if note not in earlier["notes"]]
        if not kept:
            case.provenance = case.provenance.replace(atlas="", to_atlas=None)
        for role in filter(is_map, self.earlier["inputs"]):
            case.remove_image(role.removeprefix(MAP))
        case = _with_clustering(case, wanted)
        self._add_inputs(case)
        with self._results() as output:
            if self.naming.atlas and job.entry.is_scan and "fod" not in case.image_roles:
                self._add_orientations(case, output)
            self._name(case)
            write_results(case, output, self._writing(), job.files.get("reference"))
            case.save_staged(output.scratch / job.path(CASE).name, output.folder)
            self._finish(case, output)
            results.protect_case(output, case, as_made=True, carried_on=False)

    def _add_orientations(self, case: Segmentation, output: OutputFolder) -> None:
        """Fit what an atlas's tracts are tracked through. The scan is corrected again for it."""
        with silenced():  # the case has the scan's warnings already
            fitted = fit_scan(self.job.entry.source, Recipe.of(**self._tracking()))
        maps, sources = {"fod": fitted.maps["fod"]}, fitted.correction.inputs
        case.add_image(maps["fod"], role="fod")
        case.images.update(
            write_maps(maps, output.scratch, sources=sources, prefix=self.job.prefix)
        )

    def _refresh(self) -> None:
        """Write the results again from a corrected case, whose file stays untouched."""
        job, earlier = self.job, self.earlier
        inputs = {
            role: file | {"path": job.redaction.path(file["path"])}
            for role, file in earlier.get("inputs", {}).items()
            if not is_map(role)
        }
        self._record = {
            "fibseg": earlier.get("fibseg"),
            "inputs": inputs | self.plan.inputs,
            "settings": earlier.get("settings", {}) | {key: job.settings[key] for key in WRITING},
            "corrected": True,
            "case_sha256": checksum(job.path(CASE)),
        }
        try:
            case = Segmentation.load(job.path(CASE))
        except InputError as error:
            raise InputError(f"{error}, or move it away to have it made again") from error
        if job.settings["anonymous"] and case.provenance.patient:
            case.make_anonymous()
            case.name = job.entry.name
        case.warnings = [self.job.redacted(note) for note in case.warnings]
        self._add_inputs(case)
        with self._results() as output:
            write_results(case, output, self._writing(), job.files.get("reference"))
            self._finish(case, output)

    @contextmanager
    def _results(self) -> Iterator[OutputFolder]:
        job = self.job
        with output_folder(job.folder, job.prefix) as output:
            output.outdates = lambda name: results.is_of_bundles(name, job.prefix)
            output.check(job.prefix + name for name in results.RESULTS)
            yield output

    def _writing(self, **hooks: Any) -> Writing:
        settings = {key: self.job.settings[key] for key in WRITING}
        return Writing(**settings, prefix=self.job.prefix, **hooks)

    def _maps(self) -> dict[str, Any]:
        """An anonymous case gets copies, since it would else point into the patient's folder."""
        return {
            role.removeprefix(MAP): load_volume(file) if self.job.redaction.withholds else file
            for role, file in self.job.files.items()
            if is_map(role)
        }

    def _add_inputs(self, case: Segmentation) -> None:
        """Give a loaded case this run's maps, and what an anonymous one does not remember."""
        for role, source in self._maps().items():
            case.add_image(source, role=role, measure=True)
        case.input_files += [self.job.entry.source, *self.job.files.values()]
        anatomy = self.job.files.get("anatomy")
        if case.provenance.series and (self.job.entry.dicom or anatomy):
            of_anatomy = anatomy and not is_image(anatomy)
            case.provenance = case.provenance.replace(
                study=anatomy if of_anatomy else self.job.entry.source
            )

    def _name(self, case: Segmentation) -> None:
        case.input_files += [*self.job.files.values(), *filter(None, [self.job.example])]
        for stage in (stage for stage in STAGES if stage not in self._stages):
            steps = len(case.history)
            with silenced() as messages:
                self.naming.apply(stage, case)
            known = list(case.warnings)
            notes = [message for message in messages if message not in known]
            case.warnings = [*known, *notes]
            self._stages[stage] = {"steps": steps, "notes": notes}
        case.warnings = [self.job.redacted(note) for note in case.warnings]

    def _finish(self, case: Segmentation, output: OutputFolder) -> None:
        job, new = self.job, files_in(output.scratch)
        if not self.plan.corrected:
            if is_corrected(job, read_record(job)):
                raise InputError(
                    "was corrected meanwhile, and is kept",
                    about=job.path(CASE),
                    way_out="run again",
                    kind=Kind.WOULD_LOSE_WORK,
                )
            self._record["case_sha256"] = checksum(new[job.path(CASE).name])
        kept = {
            name: job.folder / name
            for name in (self.earlier.get("outputs", ()) if self.plan.action != "run" else ())
            if not output.outdates(name) and (job.folder / name).is_file()
        }
        record = self._record | {
            "versions": versions(),
            "made": datetime.now().astimezone().isoformat(timespec="seconds"),
            "outputs": {name: checksum(file) for name, file in (kept | new).items()},
            "warnings": list(
                dict.fromkeys(map(self.job.redacted, (*case.warnings, *self._warnings)))
            ),
            "stages": self._stages,
            **digests.of_case(case, new[job.path("bundles.csv").name]),
        }
        (output.scratch / job.path(RECORD).name).write_text(json.dumps(record, indent=1))
        self._before_publishing()


def _with_clustering(case: Segmentation, wanted: dict[str, Any]) -> Segmentation:
    if wanted["n_points"] == case.n_points:
        for name, value in wanted.items():
            if name != "n_points" and case.settings[name] != value:
                setattr(case, name, value)
        return case
    # A case keeps its n_points for life, so the fibers and images go into a new one.
    new = Segmentation(case.fibers, **wanted)
    new.name, new.provenance, new.images = case.name, case.provenance, dict(case.images)
    new.warnings = [note for note in case.warnings if note not in case.current_warnings]
    new.input_files = case.input_files
    for role, alignment in case.alignments.items():
        if alignment.fitted:
            new.align(role, matrix=alignment.matrix)
        else:
            new.add_anatomy(case.images[role], role=role, aligned=True)
    return new
