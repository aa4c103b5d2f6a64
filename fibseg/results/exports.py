"""One export of a case: what every kind's writer is given, and the calling of those writers."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from fibseg.case import Alignment, Bundle, Segmentation
from fibseg.io.images import PathLike
from fibseg.io.output_folder import OutputFolder
from fibseg.results.dicom_export import dicom_content
from fibseg.results.frames import Reference, image_frame
from fibseg.results.kinds import EXPORT_KINDS, checked_kinds
from fibseg.results.measuring import measure_case
from fibseg.results.plan import ShownPlan, shown_plan
from fibseg.results.writing import Review
from fibseg.tracts.measures import Measures

if TYPE_CHECKING:
    from fibseg.io.dicom import Content
    from fibseg.results.comparison import Controls


@dataclass(kw_only=True, eq=False)
class Export:
    """A case, and the choices that `fibseg.export` describes. ``output`` is where it is staged."""

    case: Segmentation
    bundles: Sequence[Bundle] | None = None
    reference: Reference = None
    identity: PathLike | None = None
    out_space: str = "ras"
    pictures: bool = True
    radiological: bool = True
    controls: "Controls | None" = None
    review: Review | None = None
    output: OutputFolder = field(init=False)
    _measures: Measures | None = field(default=None, init=False)

    @property
    def prefix(self) -> str:
        return self.output.prefix

    @property
    def measures(self) -> Measures:
        self._measures = self._measures or measure_case(self.case)
        return self._measures

    @cached_property
    def plan(self) -> ShownPlan:
        return shown_plan(self.case, self.bundles)

    @cached_property
    def frame(self) -> Alignment:
        """The image that masks and DICOM are made for."""
        return image_frame(self.case, self.reference)

    def write(self, output: OutputFolder, names: Iterable[str]) -> Measures | None:
        """Stage these kinds of export. Return the measures, if one of them took any."""
        self.output, wanted = output, set(checked_kinds(names))
        wanted |= {EXPORT_KINDS[name].needs for name in wanted}
        content = None
        with ExitStack() as stack:
            for kind in (kind for name, kind in EXPORT_KINDS.items() if name in wanted):
                if kind.is_dicom and content is None:
                    content = stack.enter_context(self._dicom_content())
                folder = output.scratch / (kind.folder and self.prefix + kind.folder)
                write = resolve_name(kind.writer)
                write(content if kind.is_dicom else self, folder, *kind.arguments)
        return self._measures

    def _dicom_content(self) -> AbstractContextManager["Content"]:
        pdf = self.output.scratch / f"{self.prefix}report.pdf"
        only_plan = self.bundles is not None  # an empty list leaves the lesions alone
        plan = self.plan if self.bundles or not only_plan else ShownPlan((), is_chosen=True)
        return dicom_content(self.case, self.frame, plan, only_plan, self.identity, pdf)
