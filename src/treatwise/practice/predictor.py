"""A fitted practice model, on a table of inputs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field

from treatwise.arrays import Array
from treatwise.practice.explain.explanation import effects
from treatwise.practice.explain.likeness import Likeness
from treatwise.practice.features.inputs import Input, Inputs
from treatwise.practice.hierarchy import Hierarchy
from treatwise.practice.models.blend import Blend, Whole
from treatwise.practice.models.conformal import Conformal
from treatwise.practice.models.decoder import sigmoid
from treatwise.practice.models.regimens import Catalogue
from treatwise.practice.paper.network import PaperNetwork


@dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    """`typical` rows are each fact's medians in the quarters of the training decisions, for explanations."""

    hierarchy: Hierarchy
    columns: tuple[Input, ...]
    model: Annotated[Blend | PaperNetwork, Field(discriminator="kind")]
    conformal: Conformal
    likeness: Likeness
    typical: Annotated[Array, "quarter input"]

    def __repr__(self) -> str:
        return (
            f"Predictor({self.model.kind}, {len(self.columns)} inputs, {len(self.hierarchy.labels)} labels)"
        )

    @cached_property
    def fact_of(self) -> Annotated[Array, "input"]:
        """A number for each column's fact."""
        return np.unique([column.fact for column in self.columns], return_inverse=True)[1]

    def effects(self, row: Inputs, given: int | None = None) -> dict[str, Annotated[Array, "label"]]:
        """How much each of the facts that matter most adds to each label's probability, for one `row`."""
        return effects(
            lambda rows: self.given(self.predict(rows), given), self.place, self.typical, row, self.fact_of
        )

    def predict(self, inputs: Inputs | Annotated[Array, "row input"]) -> Annotated[Array, "row label"]:
        """Each label's marginal probability, if a therapy is started now."""
        return self.model.predict(inputs if isinstance(inputs, Inputs) else Inputs(inputs, self.columns))

    @property
    def catalogue(self) -> Catalogue | None:
        """The regimens that the model can name. The paper's networks, and a plan's usual care, name none."""
        return self.model.regimens.catalogue if self.model.kind == "blend" and self.model.regimens else None

    @cached_property
    def regimens(self) -> tuple[tuple[str, ...], ...]:
        """The labels of each regimen in the catalogue."""
        labels = np.array(self.hierarchy.labels, dtype=object)
        return tuple(tuple(labels[each]) for each in (self.catalogue.members if self.catalogue else ()))

    def predict_whole(self, inputs: Inputs) -> Whole:
        """As `predict`, with the joint probability of each of the `regimens`."""
        if self.model.kind == "blend":
            return self.model.predict_whole(inputs)
        return self.predict(inputs), np.zeros((len(inputs), 0))

    def given(
        self, probabilities: Annotated[Array, "row label"], cluster: int | None
    ) -> Annotated[Array, "row label"]:
        """Probabilities given that `cluster` is started, if one is named. Other clusters' labels become 0."""
        if cluster is None:
            return probabilities
        inside = self.hierarchy.cluster_of == cluster
        return np.asarray(np.minimum(probabilities / probabilities[:, [cluster]], 1) * inside)

    def place(self, inputs: Inputs) -> Annotated[Array, "row axis"]:
        """Rows are near when their inputs are alike and, for the default, so is what they point to."""
        place = self.likeness.place(inputs)
        if self.model.kind != "blend":
            return place
        # The network alone is close enough for this, and much quicker than the trees over a whole cohort.
        decoder = self.model.weighting.decoder
        outlook = decoder.marginal(sigmoid(self.model.network.logits(inputs.values)))
        return np.concatenate([place, outlook / 2], axis=1, dtype=np.float32)

    def sets(self, probabilities: Annotated[Array, "row label"]) -> Annotated[Array, "row cluster"]:
        return self.conformal.sets(probabilities[:, self.hierarchy.is_cluster])
