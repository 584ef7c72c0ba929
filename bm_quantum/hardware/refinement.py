"""The local work that turns an annealer's reads into draws."""

import math

import numpy as np

from bm_quantum.errors import warn_of_quality
from bm_quantum.hardware.contribution import contribution
from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.network import Network
from bm_quantum.samplers import equilibrium
from bm_quantum.samplers.chains import GibbsSampler
from bm_quantum.samplers.precision import is_imprecise, precision_of, warn_if_imprecise, worth_beside
from bm_quantum.samplers.samplesets import Draws
from bm_quantum.samplers.survey import MOST_HINT_BLOCKS, survey

_FEWEST_CHAINS_TO_COOL = 2048
# A bridge is given up once it would take this many times the effort that is left.
_PATIENCE = 20.0
_FEWEST_FAMILIES_TO_REFUTE = 25


def refined(network: Network, raw: Draws, heat: float, num_sweeps: int, rng: np.random.Generator) -> Draws:
    """Sweep the reads. If the model had to be scaled by `heat` to fit, first anneal them the rest of the way."""
    states, cooling_sweeps = raw.states.copy(), 0
    if heat < 1 - 1e-9:
        population = bits.repeated(
            raw.states, raw.num_reads, bits.count_blocks(max(raw.num_reads, _FEWEST_CHAINS_TO_COOL))
        )
        states, _, cooled = GibbsSampler().cool(network, population, heat, raw.num_reads, rng)
        cooling_sweeps = cooled["num_sweeps"]
    gibbs.sweep(network, states, rng, num_sweeps)
    return Draws(states, raw.num_reads, raw.info | {"refine_sweeps": num_sweeps, "cooling_sweeps": cooling_sweeps})


def bridged(
    network: Network, raw: Draws, swept: Draws, other_hints: np.ndarray | None, effort: float, rng: np.random.Generator
) -> Draws:
    """Draws with the right weights of modes, with the `swept` reads as hints; or those, where no bridge reaches.

    `other_hints` are 0/1 rows.
    """
    num_reads = raw.num_reads
    hints = bits.repeated(swept.states, num_reads, len(swept.states))
    if other_hints is not None:
        others = bits.repeated(bits.pack(other_hints), len(other_hints), bits.count_blocks(len(other_hints)))
        hints = np.concatenate([bits.some_blocks(own, MOST_HINT_BLOCKS // 2) for own in (hints, others)])
    found = survey(network, hints, rng, num_reads)
    if found.lag:
        # Chains mix, so the reads themselves become draws.
        more_sweeps = max(0, found.sweeps_to_a_read - swept.info["refine_sweeps"])
        gibbs.sweep(network, swept.states, rng, more_sweeps)
        facts = {"start": "mixed", "num_sweeps": more_sweeps, **precision_of(swept.states, num_reads)}
        draws = Draws(swept.states, num_reads, facts)
    else:
        # An exact method would leave the device with no part at all.
        request = equilibrium.Request(hints, effort, most_exact_work=0.0, patience=_PATIENCE)
        draws = equilibrium.draw_after(found, network, num_reads, rng, request)
    if is_imprecise(draws) and not _refutes(draws, swept):
        draws = _unchecked(swept, draws)
    warn_if_imprecise(draws)
    savings = contribution(network, bits.repeated(raw.states, num_reads, len(raw.states)), draws, rng)
    return Draws(draws.states, num_reads, swept.info | {"unchecked": None} | draws.info | savings)


def _refutes(attempt: Draws, swept: Draws) -> bool:
    """Whether a bridge that fell short of its goal is still good enough to show that the reads are worse."""
    worth_of_reads = worth_beside(bits.means(swept.states, swept.num_reads), swept.num_reads, attempt)
    return attempt.info["families"] >= _FEWEST_FAMILIES_TO_REFUTE and worth_of_reads < attempt.info["effective_reads"]


def _unchecked(swept: Draws, attempt: Draws) -> Draws:
    """The swept reads, with an error that covers their distance from the best local attempt, and that one's own."""
    gap = np.abs(bits.means(swept.states, swept.num_reads) - bits.means(attempt.states, attempt.num_reads)).max()
    error = min(0.5, math.hypot(gap, attempt.info["moment_error"]))
    unchecked = "the weights of modes that sweeps do not cross, and whether any mode is missing"
    warn_of_quality(
        f"No bridge reached this model, so these are the device's reads after {swept.info['refine_sweeps']} sweeps. "
        f"Not checked: {unchecked}. A mean may be off by {error:.2g} or more. Weaken the model, or give more effort, "
        "such as effort=10 (--effort 10)."
    )
    precision = {"effective_reads": min(swept.num_reads, 0.25 / error**2), "moment_error": error}
    return Draws(
        swept.states, swept.num_reads, {"start": "reads", "num_sweeps": 0, "unchecked": unchecked, **precision}
    )
