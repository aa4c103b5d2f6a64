"""What gives a study's bundles their names: an atlas, an example, or both."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from fibseg._base.errors import InputError
from fibseg.case import Segmentation, example_of, listed_codes, load_atlas, name_like
from fibseg.io.images import PathLike
from fibseg.pipeline.case_stages import name
from fibseg.pipeline.recipe import Recipe
from fibseg.tracts.atlas import FOUND_FROM, Atlas, checked_confidence


@dataclass(frozen=True)
class Naming:
    """It is loaded once, and sent to every scan's process."""

    atlas: Atlas | None = None
    only: list[str] | None = None
    example: Atlas | None = None
    min_confidence: float = FOUND_FROM

    @classmethod
    def of(
        cls,
        tracts: bool,
        atlas: PathLike | Segmentation | None,
        only: str | Iterable[str] | None,
        like: PathLike | Segmentation | None,
        min_confidence: float | None,
    ) -> "Naming":
        if min_confidence is not None and like is None:
            raise InputError(
                "min_confidence applies to an example's bundles", way_out="give one with like"
            )
        limit = FOUND_FROM if min_confidence is None else checked_confidence(min_confidence)
        loaded = load_atlas(atlas) if tracts or atlas is not None or only is not None else None
        codes = None
        if loaded and only is not None:
            codes = [loaded.tracts[number].code for number in loaded.chosen(listed_codes(only))]
        return cls(loaded, codes, None if like is None else example_of(like), limit)

    @property
    def settings(self) -> dict[str, Any]:
        """Sum up what is taught, so that merely saving an example again redoes nothing."""
        atlas, example = self.atlas, self.example
        return {
            "atlas": atlas and {"credit": atlas.credit, "sha256": atlas.digest, "only": self.only},
            "like": example
            and {
                "bundles": [tract.name for tract in example.tracts],
                "sha256": example.digest,
                "min_confidence": self.min_confidence,
            },
        }

    def apply(self, case: Segmentation) -> None:
        name(case, Recipe(tracts=self.atlas is not None, atlas=self.atlas, only=self.only))
        if self.example:
            name_like(case, self.example, min_confidence=self.min_confidence)
