"""The free phase for an optimiser that is not ours, such as PyTorch's. It cannot be undone or told to stop."""

import logging
import uuid
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from bm_quantum.choice import choose_sampler
from bm_quantum.errors import BudgetError
from bm_quantum.kernels.network import Network
from bm_quantum.learning import checkpoint, defaults
from bm_quantum.learning.phases.base import Batch, Care
from bm_quantum.learning.plan import free_phase
from bm_quantum.learning.recipe import Method, Recipe, Settings, choose_method, with_submissions
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.samplers.source import Source

# A sampler that costs nothing gives new reads at every step of any run.
_ENDLESS = 2**62

logger = logging.getLogger("bm_quantum")


class ExternalPhase:
    """Gives the model's moments step by step, from `source` for as long as it can and then from local chains.

    Args:
        steps: How many the paid batches are spread over.

    Attributes:
        notes: The sampler in use, the `fallback` if it is not the one asked for, and the latest diagnostics.
    """

    _state: Any

    def __init__(
        self, model: BoltzmannMachine, source: Source, num_reads: int | None, steps: int, rng: np.random.Generator
    ) -> None:
        self._model, self._source, self._num_reads, self.rng = model, source, num_reads, rng
        self.notes: dict[str, Any] = source.provenance
        # Under a name for each object, so that going back to an earlier state does not count anything twice.
        self._name = uuid.uuid4().hex
        self._spent: dict[str, float] = {self._name: 0.0}
        try:
            self._begin(source, self._recipe_for(source, steps))
        except BudgetError:
            self._go_on_locally("the budget is too small for a few batches")

    @property
    def spent(self) -> float:
        """QPU seconds, with those of the objects whose state it has taken up."""
        return sum(self._spent.values())

    @property
    def spent_elsewhere(self) -> float:
        return self.spent - self._spent[self._name]

    def count_spending(self, seconds: float) -> None:
        self._spent[self._name] += seconds

    def moments(self, network: Network, batch: Batch) -> np.ndarray | None:
        """None while unrefined reads are too stale to serve, and the next batch is not yet due."""
        try:
            # Nothing here could undo a collapse, so every step is careful.
            self._state, moments, report = self._phase.step(self._state, network, batch, self.rng, Care.CAREFUL)
        except BudgetError:
            self._go_on_locally("the budget was spent before the first batch")
            return self.moments(network, batch)
        self.notes |= {name: value for name, value in report.notes.items() if name != "qpu_seconds"}
        reason = report.stop_reason or report.notes.get("submissions_ended")
        has_bought_all = self._recipe.submissions and self._state.supply.submissions >= self._recipe.submissions
        if has_bought_all and (moments is None or self._state.supply.step >= self._recipe.steps):
            reason = reason or f"its {self._recipe.submissions} batches are used up"
        if reason:
            self._go_on_locally(reason)
        return moments

    def stored(self) -> dict[str, Any]:
        """Arrays and plain values."""
        values = checkpoint.flattened(self._state, "state") | checkpoint.flattened(self.rng, "rng")
        about = {"sampler": self._source.name, "recipe": asdict(self._recipe), "notes": self.notes}
        return values | about | {"spent": self._spent}

    def restore(self, values: dict[str, Any]) -> None:
        """Go on from `stored`. If that was on another sampler, only its spending is taken up."""
        for name, seconds in values["spent"].items():
            self._spent[name] = max(self._spent.get(name, 0.0), float(seconds))
        if values["sampler"] != self._source.name:
            return
        recipe = Recipe.from_json(values["recipe"])
        self.notes = dict(values["notes"])
        self._begin(self._source if self.notes["sampler"] == self._source.name else choose_sampler("gibbs"), recipe)
        self._state = checkpoint.restored(self._state, "state", values)
        self.rng = checkpoint.restored(self.rng, "rng", values)

    def _recipe_for(self, source: Source, steps: int) -> Recipe:
        settings = Settings(num_chains=self._num_reads)
        recipe = replace(choose_method(self._model, source, settings), steps=steps, reach=defaults.REACH_OF_A_BATCH)
        if not source.capabilities.gives_batches:
            return recipe
        if source.meter is None:
            num_reads = self._num_reads or defaults.READS_OF_A_FREE_SAMPLER
            return replace(recipe, steps=_ENDLESS, submissions=_ENDLESS, num_reads=num_reads)
        if recipe.method is Method.READS:
            # Where reads alone drive learning, a few batches as large as those of `fit` beat many small ones.
            as_in_fit = with_submissions(recipe, self._model, source, settings, None)
            settings = replace(settings, num_chains=as_in_fit.num_reads)
        wanted = min(steps, max(defaults.FEWEST_SUBMISSIONS, steps // defaults.STEPS_PER_EXTERNAL_SUBMISSION))
        return with_submissions(recipe, self._model, source, replace(settings, submissions=wanted), None)

    def _begin(self, source: Source, recipe: Recipe) -> None:
        self._recipe = recipe
        self._phase = free_phase(self._model.graph, source, recipe, is_open_ended=source.meter is not None)
        self._state = self._phase.init()

    def _go_on_locally(self, reason: str) -> None:
        logger.warning("The prior goes on with local chains in place of %s, because %s.", self._source.name, reason)
        local = choose_sampler("gibbs")
        self._begin(local, self._recipe_for(local, 1))
        self.notes |= {"sampler": local.name, "fallback": reason}
