"""The choices of generation and of the consensus function."""

import re
from dataclasses import replace
from typing import Any

from qtpy.QtWidgets import QLineEdit, QWidget

from fibseg import ensemble
from fibseg._base.errors import InputError
from fibseg.ensemble.generation import ALGORITHMS, GenerationOptions
from fibseg.ensemble.options import Option, options_of
from fibseg.ensemble.segmenters import SEGMENTERS, generate_segmentations, segmenters_for
from fibseg.ensemble.units import METRICS
from fibseg.pipeline.ensemble.run import RunPlan
from fibseg_napari.ensemble.forms import Checklist, Form, OptionForm, keyword_option, number_field
from fibseg_napari.ensemble.source import Source
from fibseg_napari.widgets.controls import choice, fill, fill_with, text_label, tip
from fibseg_napari.widgets.wording import consensus_title, option_title

_TABLE_OPTIONS = [
    replace(option, low=0.01) if option.type is float else option
    for option in options_of(GenerationOptions)
    if option.name != "min_difference"
]


class GenerationForm(QWidget):
    """Shows what suits the input: algorithms for a table or an image, or the fibers' members."""

    def __init__(self) -> None:
        super().__init__()
        algorithms = {None: "default", "mixed": "all in turn"} | {name: name for name in ALGORITHMS}
        hint = "By default k-means and mixtures in turn, or with links the constrained ones"
        self.algorithm = choice(algorithms, lambda _: None, hint)
        self.fewest = number_field(0, 0, 10_000, unset="as the consensus")
        self.most = number_field(0, 0, 10_000, unset="twice as many")
        self.table_options = OptionForm()
        self.table_options.offer(_TABLE_OPTIONS, {"n_partitions": "Partitions"})
        self.segmenter = choice({}, self._offer_range)
        self.image_options = OptionForm()
        self.members = Checklist()
        self._note = text_label(role="hint")
        table = Form({"Algorithm": self.algorithm, "K from": self.fewest, "K to": self.most})
        self._parts: dict[str, tuple[QWidget, ...]] = {
            "table": (table, self.table_options),
            "image": (Form({"Algorithm": self.segmenter}), self.image_options),
            "fibers": (self.members,),
        }
        self._kind, self._axes = "", 0
        fill_with(self, *(part for parts in self._parts.values() for part in parts), self._note)
        self.suit(None)

    def suit(self, source: Source | None) -> None:
        self._kind = source.generation if source else ""
        for kind, parts in self._parts.items():
            for part in parts:
                part.setVisible(kind == self._kind)
        notes = {
            "": "The input's partitions are combined as they are." if source else "No input yet.",
            "fibers": "The fibers are clustered in many ways around the case's T. "
            "After the first run, untick those to leave out.",
        }
        self._note.setText(notes.get(self._kind, ""))
        self._note.setVisible(self._kind in notes)
        if self._kind == "image" and source and source.axes != self._axes:
            self._axes = source.axes
            fill(self.segmenter, {name: name for name in segmenters_for(self._axes)}, None)
            self._offer_range(self.segmenter.currentData())

    def values(self) -> dict[str, Any]:
        if self._kind == "image":
            return {"algorithm": self.segmenter.currentData(), **self.image_options.values()}
        if self._kind != "table":
            return {}
        chosen = {
            "algorithms": self.algorithm.currentData(),
            "n_clusters": self.fewest.value(),
            "max_clusters": self.most.value(),
        }
        return {key: value for key, value in chosen.items() if value} | self.table_options.values()

    def _offer_range(self, name: str) -> None:
        segmenter = SEGMENTERS[name]
        ends = (("low", segmenter.low), ("high", segmenter.high))
        parameter = segmenter.parameter.capitalize()
        self.image_options.offer(
            [
                *(Option(end, float, value, low=0.01, high=1e6) for end, value in ends),
                keyword_option(generate_segmentations, "n_segmentations", "", low=2, high=100),
            ],
            {"low": f"{parameter} from", "high": f"{parameter} to", "n_segmentations": "Steps"},
        )


class ConsensusForm(QWidget):
    def __init__(self) -> None:
        super().__init__()
        titles = {name: consensus_title(name) for name in ensemble.methods()}
        self.method = choice(titles, self._offer_options)
        self.method.setMaxVisibleItems(25)
        self.method.setCurrentIndex(self.method.findData("auto"))
        self.summary = text_label(role="hint")
        self.clusters = number_field(0, 0, 100_000)
        self.options = OptionForm()
        self.weights = QLineEdit(placeholderText="equal")
        self.weights.setToolTip(tip("One number for each partition, parted by spaces"))
        self.metric = choice(
            {name: option_title(name) for name in METRICS},
            lambda _: None,
            "The distance of measures and plots",
        )
        self.seed = number_field(0, 0, 2**31 - 1)
        fill_with(
            self,
            Form({"Function": self.method}),
            self.summary,
            Form({"Clusters": self.clusters}),
            self.options,
            Form({"Weights": self.weights, "Measure in": self.metric, "Seed": self.seed}),
        )
        self._offer_options("auto")
        self.suit(None)

    def suit(self, source: Source | None) -> None:
        fibers = source is not None and source.generation == "fibers"
        self.clusters.setSpecialValueText("as T gives" if fibers else "choose for me")

    def plan(self, **rest: Any) -> RunPlan:
        return RunPlan(
            method=self.method.currentData(),
            n_clusters=self.clusters.value() or None,
            options=self.options.values(),
            weights=self._weights(),
            metric=self.metric.currentData(),
            seed=self.seed.value(),
            **rest,
        )

    def _weights(self) -> list[float] | None:
        text = self.weights.text()
        try:
            return [float(word) for word in re.findall(r"[^\s,;]+", text)] or None
        except ValueError:
            raise InputError(
                f"Weights: write one number for each partition, not {text!r}"
            ) from None

    def _offer_options(self, name: str) -> None:
        method = ensemble.describe(name)
        traits = [
            method.summary.rstrip("."),
            *["Needs the number of clusters"] * method.needs_k,
            "Keeps links" if method.takes_links else "Takes no links",
        ]
        self.summary.setText(". ".join(traits) + ".")
        self.options.offer(method.options)
