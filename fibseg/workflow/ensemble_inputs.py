"""What an ensemble run starts from: partitions, a data table, segmentations or an image."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from pathlib import Path

import numpy as np
from sklearn.decomposition import PCA

from fibseg._base.errors import InputError
from fibseg.ensemble.partitions import as_labels
from fibseg.ensemble.units import Units
from fibseg.io.label_images import LabelImages, is_label_image, load_label_images
from fibseg.io.partitions import load_labels, load_table


@dataclass(frozen=True, eq=False)
class Problem:
    """``partitions`` or ``segmentations`` are combined as they are; else they are generated from
    ``X`` or ``image``. An image's objects are its pixels, and its ``truth`` an image too."""

    name: str
    partitions: np.ndarray | None = None
    X: np.ndarray | None = None
    segmentations: LabelImages | None = None
    image: np.ndarray | None = None
    rgb: bool = False
    names: list[str] = field(default_factory=list)  # of the partitions, or the attributes
    truth: np.ndarray | None = None
    truth_name: str = ""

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
        return text + (f"; the truth is {self.truth_name}" if self.truth is not None else "")


def load_problem(
    paths: Sequence[str | os.PathLike[str]],
    *,
    is_data: bool | None = None,
    header: bool | None = None,
    truth: str | None = None,
) -> Problem:
    """Read one table, or segmentations. ``truth`` is a file, or the name of a table's column."""
    first = Path(paths[0])
    if any(map(is_label_image, paths)):
        found = load_label_images(paths)
        if len(found.images) < 2:
            raise InputError(f"{first}: is one segmentation; give two or more to combine")
        known = load_label_images([truth], found).images[0] if truth else None
        name = f"{first.name} and {len(paths) - 1} more" if len(paths) > 1 else first.name
        return Problem(
            name, segmentations=found, names=found.names, truth=known, truth_name=truth or ""
        )
    if len(paths) > 1:
        raise InputError(f"{paths[1]}: give one table, with each partition as a column")
    truth_file = truth if truth and Path(truth).is_file() else None
    table = load_table(first, is_data=is_data, header=header, truth=None if truth_file else truth)
    known, truth_name = table.truth, f"the column {table.truth_name!r}"
    if truth_file:
        known, truth_name = load_labels(truth_file), truth_file
        if len(known) != len(table.values):
            raise InputError(
                f"{truth_file}: has {len(known):,} labels, and {first.name} has "
                f"{len(table.values):,} objects; give each object one"
            )
    return Problem(
        first.name,
        partitions=None if table.is_data else table.values,
        X=table.values if table.is_data else None,
        names=table.names,
        truth=known,
        truth_name=truth_name,
    )


def problem_of_columns(
    name: str,
    columns: Mapping[str, np.ndarray],
    is_data: bool,
    truth: np.ndarray | None = None,
    truth_name: str = "",
) -> Problem:
    """Take named columns, such as the features of points, as attributes or as partitions."""
    if not columns or len(next(iter(columns.values()))) < 2:
        raise InputError(f"{name}: needs two or more objects, and a column to use")
    for title, values in columns.items():
        if is_data and (values.dtype.kind not in "biuf" or not np.isfinite(values).all()):
            raise InputError(f"{name}: {title!r} is not a number for every object; leave it out")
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
    )


def plane_of(problem: Problem) -> np.ndarray:
    """Return a place for each object, as (row, column) in a picture 100 wide.

    Two attributes are drawn as they are; more, or partitions, by their principal components.
    """
    rng = np.random.default_rng(0)
    if problem.X is None:
        assert problem.partitions is not None
        table = Units.of_rows(problem.partitions, np.ones(problem.partitions.shape[1])).cells
    elif problem.X.shape[1] > 2:
        table = problem.X / np.where(np.ptp(problem.X, axis=0) > 0, problem.X.std(axis=0), 1)
    else:
        table = problem.X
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
