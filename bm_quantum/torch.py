"""A Boltzmann machine as a PyTorch module, such as the prior of a discrete autoencoder."""

import io
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from bm_quantum.choice import choose_sampler, require_annealer
from bm_quantum.errors import BudgetError, InputError, missing_extra
from bm_quantum.inference.estimate import Estimate
from bm_quantum.inference.likelihood import log_likelihood
from bm_quantum.inference.partition import log_partition
from bm_quantum.inference.rough import rough_draws
from bm_quantum.kernels import bits
from bm_quantum.kernels.lanes import ALL_LANES, LANES
from bm_quantum.kernels.network import Network
from bm_quantum.learning import checkpoint
from bm_quantum.learning.defaults import BATCH_SIZE
from bm_quantum.learning.external import ExternalPhase
from bm_quantum.learning.phases.base import Batch
from bm_quantum.limits import Seed, check_count, check_reads, random_generator
from bm_quantum.model.graph import Label
from bm_quantum.model.machine import BoltzmannMachine, check_model
from bm_quantum.model.parameters import check_magnitudes
from bm_quantum.sampling import sample
from bm_quantum.storage import load_archive, save_archive

try:
    import torch
except ImportError:
    raise missing_extra("torch", "BoltzmannPrior") from None

__all__ = ["BoltzmannPrior"]

_STATE_VERSION = 1
# A straight-through code is a bit, but for the rounding of half precision.
_ROUNDING_OF_A_BIT = 0.01

logger = logging.getLogger("bm_quantum")


class BoltzmannPrior(torch.nn.Module):
    """A machine whose `biases` and `weights` (one for each of `model.links`) are parameters.

    Args:
        model: The graph, and the parameters to start from.
        sampler: As in `fit`. Chains persist from call to call, and a QPU's batch of reads serves many calls.
        num_reads: The number of chains, or of reads in a batch.
        budget: Seconds of QPU access time for the module's whole life, for a sampler given by name.
        steps: The number of gradients to spread a QPU's batches over, most of them early. Later ones are local.
        seed: Fixes the local work.

    Attributes:
        sample_info: The `info` of the latest `sample`, whose `sampler` says what drew it.

    Raises:
        InputError: If an argument is not valid.
        HardwareError: If the QPU cannot be reached or cannot hold the model.
    """

    def __init__(
        self,
        model: BoltzmannMachine,
        sampler: Any = "gibbs",
        *,
        num_reads: int | None = None,
        budget: float | None = None,
        steps: int = 10_000,
        seed: Seed = None,
    ) -> None:
        super().__init__()
        check_model(model)
        num_reads = None if num_reads is None else check_reads(num_reads, len(model.labels))
        self._model, self._source = model, choose_sampler(sampler, budget=budget, model=model)
        is_own_annealer = isinstance(sampler, str) and self._source.meter is not None
        self._own_budget = self.remaining if is_own_annealer else None
        rng = random_generator(seed)
        self._free = ExternalPhase(model, self._source, num_reads, check_count("steps", steps), rng)
        self._local = ExternalPhase(model, choose_sampler("gibbs"), None, steps, rng.spawn(1)[0])
        self._log_z: tuple[np.ndarray, Estimate] | None = None
        self.sample_info: dict[str, Any] = {}

        self.biases, self.weights = (
            torch.nn.Parameter(torch.tensor(values, dtype=torch.get_default_dtype()))
            for values in (model.network.biases, model.network.weights)
        )
        topology, is_hidden = model.graph.topology, model.graph.is_hidden
        self._graph_digest = checkpoint.digest(topology.first, topology.second, is_hidden)
        self._is_dense = topology.num_units**2 <= 64 * topology.num_links
        indices: dict[str, np.ndarray] = {"_first": topology.first, "_second": topology.second}
        indices |= {"_visible": np.flatnonzero(~is_hidden), "_hidden": np.flatnonzero(is_hidden)}
        for name, index in indices.items():
            self.register_buffer(name, torch.tensor(index.astype(np.int64)), persistent=False)

    @property
    def spent(self) -> float:
        """The QPU seconds that this prior has been billed, before it was saved too."""
        return self._free.spent

    @property
    def remaining(self) -> float:
        """The QPU seconds left in its budget; 0 for a local sampler."""
        return self._source.meter.remaining if self._source.meter else 0.0

    @property
    def info(self) -> dict[str, Any]:
        """The `sampler` behind the gradient, any `fallback`, `qpu_seconds`, and the latest batch's diagnostics."""
        return self._free.notes | {"qpu_seconds": self.spent}

    def machine(self) -> BoltzmannMachine:
        """The machine as it stands, for `log_likelihood`, `save` and the rest."""
        return self._model.with_parameters(self._network().parameters)

    def energy(self, states: torch.Tensor) -> torch.Tensor:
        """E of rows over all the units. Values between 0 and 1 give the mean over independent bits."""
        return self._energy(self._as_real(states), self._matrix())

    def loss(self, rows: torch.Tensor) -> torch.Tensor:
        """A scalar with the gradient of the rows' mean negative log-likelihood. Its value is their mean energy.

        Nothing is drawn or paid for unless the parameters need a gradient.

        Args:
            rows: Values of the visible units, from 0 to 1. The gradient reaches them too.

        Raises:
            InputError: If the rows do not fit the machine.
        """
        rows = self._checked(rows)
        with self._counting_spending():
            return self._energies_with_likelihood_gradient(rows, self._free).mean()

    forward = loss

    def log_prob(self, rows: torch.Tensor) -> torch.Tensor:
        """Each row's log p in nats, with hidden units summed over, as `log_likelihood` gives it. It is all local.

        Args:
            rows: Bits of the visible units, with any leading dimensions. The gradient reaches them and the
                parameters, but `loss` is far quicker to train with.

        Raises:
            InputError: If the rows do not fit the machine.

        Warns:
            QualityWarning: If the machine is too hard for an estimate to be precise.
        """
        flat, machine = self._checked(rows), self.machine()
        if (flat - flat.round()).abs().max() > _ROUNDING_OF_A_BIT:
            raise InputError("log_prob takes rows of 0 and 1; draw bits from the chances first.")
        if self._log_z is None or not np.array_equal(self._log_z[0], machine.network.parameters):
            self._log_z = machine.network.parameters, log_partition(machine, seed=self._local.rng)
        found = log_likelihood(machine, _rounded(flat), seed=self._local.rng, log_z=self._log_z[1])
        energies = self._energies_with_likelihood_gradient(flat, self._local)
        values = torch.as_tensor(found.per_row).to(energies) - (energies - energies.detach())
        return values.reshape(rows.shape[:-1])

    def sample(self, num_reads: int, clamp: Mapping[Label, Any] | None = None) -> torch.Tensor:
        """Fresh draws of the visible units. If a QPU's budget cannot cover them they are local, and a notice says so.

        Args:
            num_reads: How many rows.
            clamp: `{label: 0 or 1}` for the units to hold fixed.

        Raises:
            InputError: If an argument is not valid.
        """
        machine = self.machine()
        held = clamp and {label: value.item() if torch.is_tensor(value) else value for label, value in clamp.items()}
        try:
            with self._counting_spending():
                drawn = sample(machine, self._source, num_reads=num_reads, clamp=held, seed=self._free.rng)
        except BudgetError:
            reason = f"the {self.remaining:.3f} s left of the QPU budget cannot pay for them"
            logger.warning("These samples of the prior are local, because %s.", reason)
            drawn = sample(machine, num_reads=num_reads, clamp=held, seed=self._free.rng)
            drawn.info["fallback"] = reason
        self.sample_info = drawn.info
        return torch.tensor(drawn.record.sample[:, ~machine.graph.is_hidden]).to(self.biases)

    def extra_repr(self) -> str:
        spending = f", {self.spent:.3f} QPU seconds spent, {self.remaining:.3f} left" if self._source.meter else ""
        sizes = f"{len(self._visible)} visible, {len(self._hidden)} hidden"
        return f"{sizes}, sampler={self._free.notes['sampler']}{spending}"

    def get_extra_state(self) -> torch.Tensor:
        """The chains, reads and spending. As bytes, since much code takes a `state_dict` to hold only tensors."""
        plain, arrays = checkpoint.separated(self._free.stored())
        save_archive(
            file := io.BytesIO(), "prior", _STATE_VERSION, {"graph": self._graph_digest, "state": plain}, arrays
        )
        return torch.frombuffer(bytearray(file.getvalue()), dtype=torch.uint8)

    def set_extra_state(self, state: torch.Tensor) -> None:
        header, arrays = _unpacked(state)
        self._free.restore(header["state"] | arrays)
        if self._own_budget is not None:
            require_annealer(self._source).budget = max(0.0, self._own_budget - self._free.spent_elsewhere)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any, **options: Any) -> None:
        # Release 0.1.0 stored the parameters alone.
        header, _ = _unpacked(state_dict.setdefault(f"{prefix}_extra_state", self.get_extra_state()))
        if header["graph"] != self._graph_digest:
            raise InputError("This state_dict is of a prior with other links or hidden units, so it was not loaded.")
        super()._load_from_state_dict(state_dict, prefix, *others, **options)

    @contextmanager
    def _counting_spending(self) -> Iterator[None]:
        if self._source.meter is None:
            yield
            return
        with self._source.meter.recording(None) as tally:
            try:
                yield
            finally:
                self._free.count_spending(tally.spent)

    def _energies_with_likelihood_gradient(self, rows: torch.Tensor, free: ExternalPhase) -> torch.Tensor:
        """Each row's energy, with the gradient of −log p(row). That of log Z is the model's moments."""
        matrix = self._matrix()
        states = self._with_hidden_units(rows, matrix)
        energies = self._energy(states, matrix)
        if not torch.is_grad_enabled() or not (self.biases.requires_grad or self.weights.requires_grad):
            return energies
        moments = free.moments(self._network(), self._batch(rows))
        if moments is None:
            # The parameters wait for new reads, while the rows still get their gradient.
            counterweight = -self._energy(states.detach(), matrix)
        else:
            counterweight = (torch.cat([self.biases, self.weights]) * torch.as_tensor(moments).to(energies)).sum()
        return energies + (counterweight - counterweight.detach())

    def _checked(self, rows: torch.Tensor) -> torch.Tensor:
        rows = self._as_real(rows)
        is_in_range = rows.numel() and rows.min() >= -_ROUNDING_OF_A_BIT and rows.max() <= 1 + _ROUNDING_OF_A_BIT
        if rows.shape[-1:] != self._visible.shape or not is_in_range:
            raise InputError(
                f"rows must hold {len(self._visible)} values each, from 0 to 1. For spins s, pass (s + 1) / 2."
            )
        return rows.reshape(-1, rows.shape[-1])

    def _as_real(self, states: torch.Tensor) -> torch.Tensor:
        return torch.as_tensor(states).to(self.biases)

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

    def _matrix(self) -> torch.Tensor | None:
        """The symmetric matrix of weights, if it is dense enough to be the quicker way."""
        if not self._is_dense:
            return None
        size = len(self.biases)
        upper = self.weights.new_zeros(size * size).scatter(0, self._first * size + self._second, self.weights)
        return upper.view(size, size) + upper.view(size, size).T

    def _energy(self, states: torch.Tensor, matrix: torch.Tensor | None) -> torch.Tensor:
        return self._model.offset - (states * self.biases.add(self._pulls(states, matrix), alpha=0.5)).sum(-1)

    def _pulls(self, states: torch.Tensor, matrix: torch.Tensor | None) -> torch.Tensor:
        """Σ_j w_ij x_j for each unit i."""
        if matrix is not None:
            # The gradient is a small difference of moments, which half precision would lose.
            with torch.autocast(states.device.type, enabled=False):
                return states @ matrix
        ends = self._first, self._second
        pulls = torch.zeros_like(states).index_add(-1, ends[0], states[..., ends[1]] * self.weights)
        return pulls.index_add(-1, ends[1], states[..., ends[0]] * self.weights)

    def _with_hidden_units(self, rows: torch.Tensor, matrix: torch.Tensor | None) -> torch.Tensor:
        """Hidden units take their chances given the row or, if they are linked, a draw. They carry no gradient."""
        if not len(self._hidden):
            return rows
        states = rows.new_zeros(len(rows), len(self.biases)).index_copy(1, self._visible, rows)
        with torch.no_grad():
            if self._model.graph.hidden_units_are_linked:
                drawn = rough_draws(self.machine(), _rounded(rows), self._free.rng)
                values = torch.tensor(drawn[:, self._model.graph.is_hidden]).to(rows)
            else:
                pulls = self._pulls(states, matrix)
                values = torch.sigmoid((self.biases + pulls).index_select(1, self._hidden))
        return states.index_copy(1, self._hidden, values)


def _unpacked(state: torch.Tensor) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    content = state.to(torch.uint8).cpu().numpy().tobytes()
    return load_archive(io.BytesIO(content), "The state_dict", "prior", _STATE_VERSION)


def _rounded(rows: torch.Tensor) -> np.ndarray:
    return rows.detach().round().to(torch.int8).cpu().numpy()
