"""Combining segmentations of one image through super-pixels (thesis 6.1)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from skimage import measure

from fibseg._base.errors import InputError
from fibseg._base.progress import report
from fibseg.data.links import Links
from fibseg.ensemble._combine import Consensus, combine
from fibseg.ensemble._region_values import region_values, vote_by_value
from fibseg.ensemble._table import Pairs, as_links
from fibseg.ensemble.options import Keywords
from fibseg.ensemble.partitions import as_partitions, as_weights
from fibseg.ensemble.registry import describe
from fibseg.ensemble.units import distinct_rows, renumber

_MOST_KINDS = 3000  # a kind is all super-pixels with the same row of labels
_ROWS = 50_000  # super-pixels are repeated by area into this many rows, which weights them


def combine_segmentations(
    segmentations: Sequence[ArrayLike],
    method: str = "auto",
    *,
    n_clusters: int | None = None,
    image: ArrayLike | None = None,
    min_size: int = 1,
    must_link: Pairs = (),
    cannot_link: Pairs = (),
    weights: ArrayLike | None = None,
    random_state: int | None = 0,
    **options: bool | float | str,
) -> Consensus:
    """Combine label images of one shape into one.

    Values on which the inputs agree are kept. Otherwise the regions count from 1, the largest
    first, and 0 is the one that the inputs mostly call 0. Links join pixels, numbered as by
    `numpy.ravel_multi_index`.

    Parameters
    ----------
    segmentations : sequence of arrays
        2D or 3D label images of one shape. -1 is a missing label.
    method : str
        The consensus function, one of `methods`.
    n_clusters : int, optional
        The number of regions. A method that needs it is given the inputs' mean by default.
    image : array, optional
        The image that was segmented.
    min_size : int
        A smaller super-pixel joins the neighbour most alike in ``image``, or else in its labels.
    must_link : sequence of (int, int)
        Pairs of objects that belong together.
    cannot_link : sequence of (int, int)
        Pairs of objects that belong apart.
    weights : array of shape (partitions,), optional
        How much each partition counts. By default all count the same.
    random_state : int or None
        The seed.
    **options : bool, number or str
        Options of the method, as `describe` lists them.

    Returns
    -------
    Consensus
        Its ``labels`` is an image.

    Examples
    --------
    >>> combine_segmentations([[[0, 7, 7, 2]], [[0, 7, 2, 2]], [[0, 7, 7, 2]]]).labels.tolist()
    [[0, 7, 7, 2]]
    """
    chosen = describe(method)
    chosen._settings(options)
    images = _as_images(segmentations)
    links = as_links(must_link, cannot_link, images[0].size)
    shares = as_weights(weights, len(images))
    pieces = _SuperPixels.of(images, image)
    between = pieces.links(links)
    large = pieces.large(Keywords(min_size=min_size).min_size)
    borders = pieces.borders()
    automatic = method == "auto" and options.get("metric", "auto") == "auto"
    voted = vote_by_value(pieces.values, pieces.sizes, shares)
    if automatic and not links and voted is not None:
        labels = pieces.filled(np.where(large, voted, -1), borders)
        if n_clusters in (None, len(np.unique(labels[labels >= 0]))):
            reason = "the segmentations agree on their values, so each pixel took the commonest"
            return Consensus(_narrowed(labels.clip(min=0))[pieces.of_pixel], "voting", reason)

    most = min(_MOST_KINDS, chosen.max_objects or _MOST_KINDS)
    unit_of = pieces.units(most, large, between.members)
    example = np.unique(unit_of, return_index=True)[1][int(unit_of.min() < 0) :]
    unit_of = pieces.filled(unit_of, borders)
    counts = pieces.rows.max(axis=0) + 1
    # The median of masks, which all have two regions, may well have a third along the border.
    same_count = method == "auto" and counts.min() == counts.max() and not len(links.cannot)
    if automatic and same_count:
        # By VI, a small object shrinks to what all inputs agree on.
        method, options = ("auto", {"metric": "mirkin"}) if links else ("voting", {})
    if n_clusters is None and (chosen.needs_k or same_count):
        separable = distinct_rows(pieces.rows[example]).max() + 1 - len(links.must)
        n_clusters = int(max(1, min(round(counts.mean()), separable)))

    areas = np.bincount(unit_of + 1, pieces.sizes)[1:]
    copies = np.ceil(areas * min(1, _ROWS / areas.sum())).astype(int)
    piece_of, first = np.repeat(example, copies), np.cumsum(copies) - copies
    ties = np.c_[np.repeat(first, copies), np.arange(len(piece_of))]  # copies to their original
    edges = np.r_[ties, first[unit_of[borders][(unit_of[borders] >= 0).all(axis=1)]]]
    edges = edges[edges[:, 0] != edges[:, 1]]
    bound = np.isin(ties[:, 0], first[unit_of[between.members]])
    result = combine(
        pieces.rows[piece_of],
        method,
        n_clusters=n_clusters,
        X=pieces.colors[piece_of] if chosen.needs_X and pieces.colors is not None else None,
        graph=sparse.csr_array((np.ones(len(edges)), tuple(edges.T)), shape=(len(ties),) * 2),
        must_link=np.r_[ties[bound], first[unit_of[between.must]]],
        cannot_link=first[unit_of[between.cannot]],
        weights=weights,
        random_state=random_state,
        **options,
    )
    labels = np.append(result.labels[first], -1)[unit_of]
    reason = result.reason and f"on the super-pixels, {result.reason}"
    values = region_values(labels, pieces.values, pieces.sizes, shares, agreed=voted is not None)
    return replace(result, reason=reason, labels=_narrowed(values)[pieces.of_pixel])


def _narrowed(values: np.ndarray) -> np.ndarray:
    return values.astype(np.int32 if values.max() < 2**31 else np.int64)


def super_pixels(images: Sequence[np.ndarray]) -> np.ndarray:
    """Number from 0 the connected sets of pixels that no segmentation parts (Algorithm 6.2)."""
    joint, kinds = np.zeros(images[0].shape, np.int64), 1
    for done, labels in enumerate(images):
        report("Finding super-pixels", done / len(images))
        width = int(labels.max()) + 2
        if kinds * width >= 2**62:
            joint = measure.label(joint + 1, connectivity=1).astype(np.int64)
            kinds = int(joint.max()) + 1
        joint, kinds = joint * width + labels + 1, kinds * width
    return measure.label(joint + 1, connectivity=1) - 1


@dataclass(frozen=True, eq=False)
class _SuperPixels:
    """The super-pixels, each with its labels, area, mean colour and the inputs' own values."""

    of_pixel: np.ndarray
    rows: np.ndarray
    sizes: np.ndarray
    colors: np.ndarray | None
    values: np.ndarray

    @classmethod
    def of(cls, images: list[np.ndarray], image: ArrayLike | None) -> "_SuperPixels":
        of_pixel = super_pixels(images)
        flat = of_pixel.ravel()
        sizes = np.bincount(flat)
        example = np.empty(len(sizes), np.int64)
        example[flat] = np.arange(len(flat))
        rows = np.column_stack([labels.flat[example] for labels in images])
        colors = None
        if image is not None:
            pixels = np.asarray(image)
            if pixels.shape[: of_pixel.ndim] != of_pixel.shape:
                raise InputError(
                    f"the image has shape {pixels.shape}, and the segmentations {of_pixel.shape}"
                )
            channels = pixels.reshape(len(flat), -1).T
            sums = [np.bincount(flat, np.nan_to_num(channel)) for channel in channels]
            colors = np.column_stack(sums) / sizes[:, None]
        return cls(of_pixel, as_partitions(rows), sizes, colors, rows.astype(np.int64))

    def links(self, of_pixels: Links) -> Links:
        piece = self.of_pixel.flat
        ends = [(link, int(piece[link.a]), int(piece[link.b])) for link in of_pixels]
        groups = Links((link.kind, a, b) for link, a, b in ends if link.kind == "must")
        for link, a, b in ends:
            if link.kind == "cannot" and groups.decides(a, b):
                raise InputError(
                    "no segmentation has a border between these pixels, or those must-linked to "
                    "them",
                    about=link,
                    way_out="remove the link, or add a finer segmentation",
                )
        return Links((link.kind, a, b) for link, a, b in ends)

    def borders(self) -> np.ndarray:
        """Return each two pieces that touch."""
        count, pairs = len(self.sizes), []
        for axis in range(self.of_pixel.ndim):
            report("Finding neighbours", axis / self.of_pixel.ndim)
            along = np.moveaxis(self.of_pixel, axis, 0)
            border = along[:-1] != along[1:]
            pairs.append(np.unique(along[:-1][border].astype(np.int64) * count + along[1:][border]))
        return np.column_stack(np.divmod(np.unique(np.concatenate(pairs)), count))

    def large(self, min_size: int) -> np.ndarray:
        large = (self.sizes >= min_size) & (self.rows >= 0).any(axis=1)
        if not large.any():
            raise InputError(f"no super-pixel has {min_size:,} pixels", way_out="lower min_size")
        return large

    def units(self, most: int, large: np.ndarray, linked: np.ndarray) -> np.ndarray:
        """Number what goes to the consensus: each linked piece, and of the rest those with equal
        labels as one. What is too small gets -1."""
        kind = distinct_rows(self.rows)
        areas = np.bincount(kind, self.sizes * large)
        largest = np.argsort(-areas, kind="stable")[: max(1, most - len(linked))]
        units = np.where(large & np.isin(kind, largest), kind, -1)
        units[linked] = len(areas) + np.arange(len(linked))
        return renumber(units)

    def filled(self, units: np.ndarray, borders: np.ndarray) -> np.ndarray:
        """Give each piece left out to a neighbour, by the least steps in colour or in labels."""
        report("Placing small super-pixels")
        a, b = borders.T
        if self.colors is None:
            steps = (self.rows[a] != self.rows[b]).sum(axis=1).astype(float)
        else:
            steps = ((self.colors[a] - self.colors[b]) ** 2).sum(axis=1)
        graph = sparse.csr_array((steps + 1e-30, (a, b)), shape=(len(units),) * 2)
        *_, source = dijkstra(
            graph, False, np.flatnonzero(units >= 0), return_predecessors=True, min_only=True
        )
        return np.where((units < 0) & (self.rows >= 0).any(axis=1), units[source], units)


def _as_images(segmentations: Sequence[ArrayLike]) -> list[np.ndarray]:
    images = [np.asarray(labels) for labels in segmentations]
    shapes = {labels.shape for labels in images}
    if len(shapes) != 1 or images[0].ndim not in (2, 3) or not images[0].size:
        raise InputError(f"segmentations are 2D or 3D images of one shape, not {sorted(shapes)}")
    for number, labels in enumerate(images):
        kind = labels.dtype.kind
        whole = kind in "biu" or (kind == "f" and (labels == np.floor(labels)).all())
        if not whole or labels.min() < -1 or labels.max() >= 2**32:
            raise InputError(
                f"segmentation {number} must hold whole numbers from 0, or -1 for no label"
            )
        if not np.can_cast(labels.dtype, np.int64) or kind == "b":
            images[number] = labels.astype(np.int64)
    return images
