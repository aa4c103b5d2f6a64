"""What an ensemble run starts from: partitions, a data table, segmentations or an image."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import Any, Literal

import numpy as np
from sklearn.decomposition import PCA

from fibseg._base.errors import InputError, MissingFact
from fibseg._base.notes import Kind
from fibseg.ensemble.partitions import as_labels
from fibseg.ensemble.units import Units
from fibseg.io.label_images import LabelImages, is_label_image, load_label_images
from fibseg.io.partitions import EMPTY_CELL_ANSWERS, load_labels, load_table


@dataclass(frozen=True, eq=False)
class Problem:
    """``partitions`` or ``segmentations`` are combined as they are; else they are generated from
    ``X`` or ``image``. An image's objects are its pixels, and its ``truth`` an image too.

    ``identifiers`` name a table's objects, ``missing`` says what to do with NaN in ``X``, and
    ``sources`` are the files that all this was read from.
    """

    name: str
    partitions: np.ndarray | None = None
    X: np.ndarray | None = None
    segmentations: LabelImages | None = None
    image: np.ndarray | None = None
    rgb: bool = False
    names: list[str] = field(default_factory=list)  # of the partitions, or the attributes
    truth: np.ndarray | None = None
    truth_name: str = ""
    identifiers: Mapping[str, Sequence[object]] = field(default_factory=dict)
    missing: Literal["refuse", "drop", "fill"] = "refuse"
    sources: tuple[Path, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of a result."""
        if self.segmentations is not None:
            return self.segmentations.images[0].shape
        if self.image is not None:
            return self.image.shape[: self.image.ndim - self.rgb]
        table = self.X if self.partitions is None else self.partitions
        assert table is not None
        return (len(table),)

    @property
    def count(self) -> int:
        return prod(self.shape)

    @property
    def is_image(self) -> bool:
        return len(self.shape) > 1

    @property
    def needs_generation(self) -> bool:
        return self.partitions is None and self.segmentations is None

    def __str__(self) -> str:
        pixels = " × ".join(map(str, self.shape))
        if self.segmentations is not None:
            text = f"{len(self.segmentations.images)} segmentations of {pixels} pixels"
        elif self.is_image:
            text = f"an image of {pixels} pixels"
        elif self.partitions is not None:
            text = f"{self.partitions.shape[1]} partitions of {self.count:,} objects"
        else:
            assert self.X is not None
            text = f"a data table of {self.count:,} objects and {self.X.shape[1]} attributes"
        if self.identifiers:
            text += f"; not clustered, as they name the objects: {', '.join(self.identifiers)}"
        return text + (f"; the truth is {self.truth_name}" if self.truth is not None else "")


def load_problem(
    paths: Sequence[str | os.PathLike[str]], *, truth: str | None = None, **facts: Any
) -> Problem:
    """Read one table, or segmentations.

    ``truth`` is a file, or the name of a table's column. ``facts`` are the other fields of
    `fibseg.io.partitions.TableFacts`.
    """
    first, sources = Path(paths[0]), tuple(map(Path, paths))
    if any(map(is_label_image, paths)):
        found = load_label_images(paths)
        if len(found.images) < 2:
            raise InputError(
                "is one segmentation", about=first, way_out="give two or more to combine"
            )
        return Problem(
            f"{first.name} and {len(paths) - 1} more" if len(paths) > 1 else first.name,
            segmentations=found,
            names=found.names,
            truth=load_label_images([truth], found).images[0] if truth else None,
            truth_name=Path(truth or "").name,
            sources=(*sources, Path(truth)) if truth else sources,
        )
    if len(paths) > 1:
        raise InputError("give one table, with each partition as a column", about=paths[1])
    truth_file = Path(truth) if truth and Path(truth).is_file() else None
    table = load_table(first, truth=None if truth_file else truth, **facts)
    known, truth_name = table.truth, f"the column {table.truth_name!r}"
    if truth_file:
        known, truth_name = load_labels(truth_file, table), truth_file.name
        if len(known) != len(table.values):
            raise InputError(
                f"has {len(known):,} labels, and {first.name} has {len(table.values):,} objects",
                about=truth_file,
                way_out="give each object one",
                kind=Kind.MISMATCH,
            )
    return Problem(
        first.name,
        partitions=None if table.is_data else table.values,
        X=table.values if table.is_data else None,
        names=table.names,
        truth=known,
        truth_name=truth_name,
        identifiers=table.identifiers,
        missing=facts.get("missing", "refuse"),
        sources=(first, truth_file) if truth_file else sources,
    )


def problem_of_columns(
    name: str,
    columns: Mapping[str, np.ndarray],
    is_data: bool,
    truth: np.ndarray | None = None,
    truth_name: str = "",
    *,
    identifiers: Mapping[str, Sequence[object]],
    missing: Literal["refuse", "drop", "fill"] = "refuse",
) -> Problem:
    """Take named columns, such as the features of points, as attributes or as partitions."""
    if not columns or len(next(iter(columns.values()))) < 2:
        raise InputError("needs two or more objects, and a column to use", about=name)
    for title, values in columns.items() if is_data else ():
        if values.dtype.kind not in "biuf" or np.isinf(values).any() or np.isnan(values).all():
            raise InputError(
                f"{title!r} is not a number for every object", about=name, way_out="leave it out"
            )
        if missing == "refuse" and np.isnan(values).any():
            found = f"{name}: {title!r} is empty for some objects"
            question = f"{found}. What should happen to empty cells?"
            raise MissingFact(
                found, question, EMPTY_CELL_ANSWERS, way_out="leave them out, or fill it"
            )
    table = np.column_stack(
        [values if is_data else as_labels(values, title) for title, values in columns.items()]
    )
    return Problem(
        name,
        partitions=None if is_data else table,
        X=table.astype(float) if is_data else None,
        names=list(columns),
        truth=None if truth is None else as_labels(truth, truth_name),
        truth_name=truth_name,
        identifiers=identifiers,
        missing=missing,
    )


def plane_of(problem: Problem) -> np.ndarray:
    """Return a place for each object, as (row, column) in a picture 100 wide.

    Two attributes are drawn as they are; more, or partitions, by their principal components.
    """
    rng = np.random.default_rng(0)
    if problem.X is None:
        assert problem.partitions is not None
        table = Units.of_rows(problem.partitions, np.ones(problem.partitions.shape[1])).cells
    else:
        table = np.where(np.isnan(problem.X), np.nanmean(problem.X, axis=0), problem.X)
        if table.shape[1] > 2:
            table = table / np.where(np.ptp(table, axis=0) > 0, table.std(axis=0), 1)
    if min(table.shape) > 2 and (table.max(axis=0) != table.min(axis=0)).sum():
        plane = PCA(2, random_state=0).fit_transform(table)
    else:
        plane = np.c_[
            table if problem.X is not None else table.toarray(), np.zeros((problem.count, 1))
        ]
    plane = plane[:, :2] - plane[:, :2].min(axis=0)
    spans = plane.max(axis=0)
    like_units = spans.min() > spans.max() / 5
    plane = (
        100
        * plane
        / np.where(spans > 1e-9 * spans.max(), spans.max() if like_units else spans, np.inf)
    )
    if problem.X is None:  # objects with equal labels would hide each other
        plane += rng.normal(0, 1.5, plane.shape)
    return np.c_[plane[:, 1].max() - plane[:, 1], plane[:, 0]]
