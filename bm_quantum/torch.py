"""A Boltzmann machine as a PyTorch module, such as the prior of a discrete autoencoder."""

from typing import Any

import numpy as np

from bm_quantum.choice import choose_sampler
from bm_quantum.errors import InputError, missing_extra
from bm_quantum.inference.rough import rough_draws
from bm_quantum.kernels import bits
from bm_quantum.kernels.lanes import ALL_LANES, LANES
from bm_quantum.kernels.network import Network
from bm_quantum.learning.defaults import BATCH_SIZE
from bm_quantum.learning.phases.base import Batch, Care, FreePhase
from bm_quantum.learning.phases.reads import FreshReads
from bm_quantum.learning.plan import free_phase
from bm_quantum.learning.recipe import Settings, choose_method
from bm_quantum.limits import Seed, check_reads, random_generator
from bm_quantum.model.machine import BoltzmannMachine, check_model
from bm_quantum.model.parameters import check_magnitudes
from bm_quantum.sampling import sample

try:
    import torch
except ImportError:
    raise missing_extra("torch", "BoltzmannPrior") from None

__all__ = ["BoltzmannPrior"]


class BoltzmannPrior(torch.nn.Module):
    """A machine whose `biases` and `weights` (one for each of `model.links`) are parameters.

    Args:
        sampler: As in `fit`. Local chains persist from call to call; any other sampler draws afresh, and a
            QPU is billed for each call.
        num_reads: The number of chains or reads behind each gradient.
        budget: Seconds of QPU access time for the module's whole life, for a sampler given by name.
    """

    def __init__(
        self,
        model: BoltzmannMachine,
        sampler: Any = "gibbs",
        *,
        num_reads: int | None = None,
        budget: float | None = None,
        seed: Seed = None,
    ) -> None:
        super().__init__()
        check_model(model)
        num_reads = None if num_reads is None else check_reads(num_reads, len(model.labels))
        self._model, self._source = model, choose_sampler(sampler, budget=budget, model=model)
        self._rng = random_generator(seed)
        self._phase: FreePhase = FreshReads(model.graph, self._source, num_reads or 1000)
        if not self._source.capabilities.gives_batches:
            recipe = choose_method(model, self._source, Settings(num_chains=num_reads))
            self._phase = free_phase(model.graph, self._source, recipe)
        self._phase_state = self._phase.init()
        self.biases, self.weights = (
            torch.nn.Parameter(torch.tensor(values, dtype=torch.get_default_dtype()))
            for values in (model.network.biases, model.network.weights)
        )
        topology, is_hidden = model.graph.topology, model.graph.is_hidden
        self._is_dense = topology.num_units**2 <= 64 * topology.num_links
        indices: dict[str, np.ndarray] = {"_first": topology.first, "_second": topology.second}
        indices |= {"_visible": np.flatnonzero(~is_hidden), "_hidden": np.flatnonzero(is_hidden)}
        for name, index in indices.items():
            self.register_buffer(name, torch.tensor(index.astype(np.int64)), persistent=False)

    def machine(self) -> BoltzmannMachine:
        """The machine as it stands, for `log_likelihood`, `save` and the rest."""
        return self._model.with_parameters(self._network().parameters)

    def energy(self, states: torch.Tensor) -> torch.Tensor:
        """E of rows over all the units. Values between 0 and 1 give the mean over independent bits."""
        return self._model.offset - (states * (self.biases + self._pulls(states) / 2)).sum(-1)

    def loss(self, rows: torch.Tensor) -> torch.Tensor:
        """A scalar with the gradient of the visible rows' mean negative log-likelihood, though not its value.

        For the parameters that gradient is the model's moments minus the data's. It reaches `rows` too.
        """
        if rows.shape[-1:] != self._visible.shape or not rows.numel() or not (rows.min() >= 0 and rows.max() <= 1):
            raise InputError(
                f"rows must hold {len(self._visible)} values each, from 0 to 1. For spins s, pass (s + 1) / 2."
            )
        rows = rows.reshape(-1, rows.shape[-1]).to(self.biases.dtype)
        batch = self._batch(rows)
        # Nothing here could undo a collapse, so every step is careful.
        self._phase_state, model_moments, _ = self._phase.step(
            self._phase_state, self._network(), batch, self._rng, Care.CAREFUL
        )
        with torch.no_grad():
            states = self._with_hidden_units(rows)
            difference = torch.as_tensor(model_moments).to(states) - self._moments(states)
            gaps = (self.biases + self._pulls(states))[:, self._visible] if rows.requires_grad else None
        loss = torch.cat([self.biases, self.weights]) @ difference
        return loss if gaps is None else loss - (rows * gaps).sum() / len(rows)

    forward = loss

    def sample(self, num_reads: int) -> torch.Tensor:
        """Fresh draws of the visible units."""
        reads = sample(self.machine(), self._source, num_reads=num_reads, seed=self._rng).record.sample
        return torch.tensor(reads[:, ~self._model.graph.is_hidden]).to(self.biases)

    def _network(self) -> Network:
        parameters = torch.cat([self.biases, self.weights]).detach().cpu().double().numpy()
        check_magnitudes(parameters, "The prior's parameters")
        return Network(self._model.graph.topology, parameters)

    def _batch(self, rows: torch.Tensor) -> Batch:
        """The rows as the free phase takes them, for hints at where the modes are."""
        graph, values = self._model.graph, _rounded(rows[:BATCH_SIZE])
        whole_blocks = np.arange(bits.count_blocks(len(values)) * LANES) % len(values)
        states = bits.pack(graph.widen(values[whole_blocks], 0))
        return Batch(states, None, np.tile(graph.is_hidden * ALL_LANES, (len(states), 1)))

    def _moments(self, states: torch.Tensor) -> torch.Tensor:
        if self._is_dense:
            pairs = (states.T @ states)[self._first, self._second]
        else:
            pairs = (states[:, self._first] * states[:, self._second]).sum(0)
        return torch.cat([states.sum(0), pairs]) / len(states)

    def _pulls(self, states: torch.Tensor) -> torch.Tensor:
        """Σ_j w_ij x_j for each unit i."""
        size, ends = len(self.biases), (self._first, self._second)
        if self._is_dense:
            upper = self.weights.new_zeros(size, size).index_put(ends, self.weights)
            return states @ (upper + upper.T)
        pulls = torch.zeros_like(states).index_add(-1, ends[0], states[..., ends[1]] * self.weights)
        return pulls.index_add(-1, ends[1], states[..., ends[0]] * self.weights)

    def _with_hidden_units(self, rows: torch.Tensor) -> torch.Tensor:
        """Hidden units take their chances given the row or, if they are linked, a draw."""
        if not len(self._hidden):
            return rows
        states = rows.new_zeros(len(rows), len(self.biases)).index_copy(1, self._visible, rows)
        if self._model.graph.hidden_units_are_linked:
            values = torch.tensor(rough_draws(self.machine(), _rounded(rows), self._rng)).to(rows)
        else:
            values = torch.sigmoid(self.biases + self._pulls(states))
        return states.index_copy(1, self._hidden, values[:, self._hidden])


def _rounded(rows: torch.Tensor) -> np.ndarray:
    return rows.detach().round().to(torch.int8).cpu().numpy()
