"""One scan's work, inside the process that was started for it."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from fibseg import __version__
from fibseg._base.errors import InputError, collect_warnings, silenced
from fibseg._base.notes import Kind
from fibseg.case import Segmentation
from fibseg.io.atomic import files_in
from fibseg.io.checksums import checksum
from fibseg.io.images import is_image, load_volume
from fibseg.io.output_folder import OutputFolder, output_folder
from fibseg.io.tractograms import load_fibers
from fibseg.pipeline.case_stages import cluster
from fibseg.pipeline.opening import fit_scan
from fibseg.pipeline.recipe import Recipe
from fibseg.results import results_folder as results
from fibseg.results.exports import Export
from fibseg.results.kinds import CASE, EXPORT_KINDS
from fibseg.results.map_files import TRACKS, write_maps
from fibseg.results.running import run_fibers, run_scan, write_results
from fibseg.results.writing import WRITING_OPTIONS, Review, Writing
from fibseg.study.running import digests
from fibseg.study.running.naming import Naming
from fibseg.study.running.plans import Plan, is_corrected
from fibseg.study.running.records import MAP, RECORD, Record, ScanJob, is_map, read_record, versions
from fibseg.study.study_folder import PAGE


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
        self._naming_notes: list[str] = self.earlier.get("naming_notes", [])

    def carry_out(self) -> None:
        with collect_warnings() as self._warnings:
            work = {"run": self._run, "revise": self._revise, "refresh": self._refresh}
            (work | {"mark": self._mark})[self.plan.action]()

    def _run(self) -> None:
        job, entry, settings = self.job, self.job.entry, self.job.settings
        anatomy = (entry.dicom and entry.dicom.anatomy) or settings["anatomy"]
        keywords = self._clustering() | {
            "name": entry.name,
            "maps": self._maps(),
            "anatomy": job.files.get("anatomy", anatomy),
            "aligned": settings["aligned"],
            "trust_anatomy": settings["trust_anatomy"],
        }
        writing = self._writing(prepare=self._prepare, finish=self._finish)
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

    def _clustering(self) -> dict[str, Any]:
        return self.job.settings["segmentation"] | {"anonymous": self.job.settings["anonymous"]}

    def _revise(self) -> None:
        """Run only the stages after the tracking, and the naming only if its inputs changed."""
        job, recipe = self.job, Recipe.of(**self._clustering())
        with silenced():  # an image that is away is one that is about to be replaced
            if self.plan.seeks_tracts:
                case = self._case_of_kept_fibers(recipe)
            else:
                case = Segmentation.load(job.path(CASE))
                for name, value in recipe.clustering.items():
                    if name != "n_points" and case.settings[name] != value:
                        setattr(case, name, value)
        for role in filter(is_map, self.earlier["inputs"]):
            case.remove_image(role.removeprefix(MAP))
        case.name = job.entry.name
        self._add_inputs(case)
        with self._results() as output:
            if self.plan.seeks_tracts:
                if self.naming.atlas and "fod" not in case.image_roles:
                    self._add_orientations(case, output)
                self._name(case)
            case.plan = job.settings["plan"]
            write_results(case, output, self._writing(), job.files.get("reference"))
            case.save_staged(output.scratch / job.path(CASE).name, output.folder)
            self._finish(case, output)
            results.protect_case(output, case, as_made=True, carried_on=False)

    def _case_of_kept_fibers(self, recipe: Recipe) -> Segmentation:
        """Cluster the whole brain's fibers, and take over what the earlier stages gave the case."""
        old = Segmentation.load(self.job.path(CASE))
        case = cluster(load_fibers(self.job.path(TRACKS)), recipe)
        case.provenance = old.provenance.replace(atlas="", to_atlas=None)
        case.images, case.input_files = dict(old.images), old.input_files
        gone = [*old.current_warnings, *self._naming_notes]
        case.warnings = [note for note in old.warnings if note not in gone]
        for role, alignment in old.alignments.items():
            if alignment.fitted:
                case.align(role, matrix=alignment.matrix, trust_anatomy=alignment.trusted)
            else:
                case.add_anatomy(old.images[role], role=role, aligned=True)
        return case

    def _add_orientations(self, case: Segmentation, output: OutputFolder) -> None:
        """Fit what an atlas's tracts are tracked through. The scan is corrected again for it."""
        with silenced():  # the case has the scan's warnings already
            fitted = fit_scan(self.job.entry.source, Recipe.of(**self._tracking()))
        assert fitted.orientations is not None
        maps, sources = fitted.orientations.maps, fitted.correction.inputs
        for role, image in maps.items():
            case.add_image(image, role=role)
        case.images.update(
            write_maps(maps, output.scratch, sources=sources, prefix=self.job.prefix)
        )

    def _refresh(self) -> None:
        """Write the results again from a corrected case, whose file stays untouched."""
        job, earlier = self.job, self.earlier
        inputs = {
            role: file for role, file in earlier.get("inputs", {}).items() if not is_map(role)
        }
        written = {k: v for k, v in job.settings.items() if k in (*WRITING_OPTIONS, "name", "plan")}
        self._record = {
            "fibseg": earlier.get("fibseg"),
            "inputs": {
                role: file | {"path": job.redaction.path(file["path"])}
                for role, file in (inputs | self.plan.inputs).items()
            },
            "settings": earlier.get("settings", {}) | written,
            "corrected": True,
            "case_sha256": checksum(job.path(CASE)),
        }
        case = self._saved_case()
        with self._results() as output:
            write_results(case, output, self._writing(), job.files.get("reference"))
            self._finish(case, output)

    def _mark(self) -> None:
        """Write the report again, and the exports that hold it or its verdicts."""
        job, case, writing = self.job, self._saved_case(), self._writing()
        kinds = ["report", *(k for k in writing.export if EXPORT_KINDS[k].needs == "report")]
        kinds += ["viewer"] * ("viewer" in writing.export)
        export = Export(case=case, pictures=writing.pictures, review=writing.review)
        with output_folder(job.folder, job.prefix) as output:
            output.inputs += [*case.input_files, *case.images.values()]
            output.outdates = lambda name: any(
                EXPORT_KINDS[kind].writes(name.removeprefix(job.prefix)) for kind in kinds
            )
            export.write(output, kinds)
            self._write_record(self.earlier, output)

    def _saved_case(self) -> Segmentation:
        job = self.job
        try:
            case = Segmentation.load(job.path(CASE))
        except InputError as error:
            way_out = filter(None, [error.note.way_out, "move it away to have it made again"])
            raise InputError(error.note, way_out=", or ".join(way_out)) from error
        if job.settings["anonymous"] and case.provenance.patient:
            case.make_anonymous()
            case.name = job.entry.name
        case.warnings = [job.redacted(note) for note in case.warnings]
        self._add_inputs(case)
        case.plan = case.chosen_plan or job.settings["plan"]
        return case

    @contextmanager
    def _results(self) -> Iterator[OutputFolder]:
        job = self.job
        with output_folder(job.folder, job.prefix) as output:
            output.outdates = lambda name: results.is_of_bundles(name, job.prefix)
            output.check(job.prefix + name for name in results.RESULTS)
            yield output

    def _writing(self, **hooks: Any) -> Writing:
        job = self.job
        chosen = {name: value for name, value in job.settings.items() if name in WRITING_OPTIONS}
        page = f"{'../' * len(job.entry.folder.parts)}{PAGE}#{urlencode({'scan': job.entry.name})}"
        return Writing(**chosen, prefix=job.prefix, review=Review(page, job.rejected), **hooks)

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

    def _prepare(self, case: Segmentation) -> None:
        case.warnings += [note for note in self.job.notes if note.kind == Kind.INTERPRETED]
        self._name(case)
        case.plan = self.job.settings["plan"]

    def _name(self, case: Segmentation) -> None:
        case.input_files += [*self.job.files.values(), *filter(None, [self.job.example])]
        with silenced() as messages:
            self.naming.apply(case)
        known = list(case.warnings)
        notes = [self.job.redacted(message) for message in messages if message not in known]
        case.warnings, self._naming_notes = [*map(self.job.redacted, known), *notes], notes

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
        warnings = map(job.redacted, (*case.warnings, *self._warnings))
        record = self._record | {
            "versions": versions(),
            "made": datetime.now().astimezone().isoformat(timespec="seconds"),
            "warnings": list(dict.fromkeys(warnings)),
            "naming_notes": self._naming_notes,
            **digests.of_case(case, new[job.path("bundles.csv").name]),
        }
        self._write_record(record, output)

    def _write_record(self, record: Record, output: OutputFolder) -> None:
        job = self.job
        earlier = self.earlier.get("outputs", {}) if self.plan.action != "run" else {}
        outputs = {
            name: sha256
            for name, sha256 in earlier.items()
            if not output.outdates(name) and (job.folder / name).is_file()
        }
        if self.plan.action == "refresh":  # whatever the person changed beside the case is theirs
            outputs = {name: checksum(job.folder / name) for name in outputs}
        outputs |= {name: checksum(file) for name, file in files_in(output.scratch).items()}
        record = record | {"overrides": job.overrides, "rejected": job.rejected, "outputs": outputs}
        (output.scratch / job.path(RECORD).name).write_text(json.dumps(record, indent=1))
        self._before_publishing()
