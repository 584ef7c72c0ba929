"""Are these samples Boltzmann, and at what temperature?"""

import math
import textwrap
from dataclasses import dataclass

import dimod
import numpy as np

from bm_quantum.diagnostics.temperature import Temperature
from bm_quantum.errors import InputError, SamplerError
from bm_quantum.kernels import groups
from bm_quantum.limits import MAX_READS, Seed, check_limit, check_number, random_generator
from bm_quantum.model.machine import BoltzmannMachine, check_model
from bm_quantum.research.comparison import Comparison, compare
from bm_quantum.research.reads import Reads, VisibleReads
from bm_quantum.samplers.samplesets import read_sampleset

__all__ = ["Audit", "audit"]

_FEWEST_EFFECTIVE_READS = 30
_FROZEN_SHARE = 0.95


@dataclass(frozen=True)
class Audit:
    """What a SampleSet shows. A figure that it cannot determine is None.

    Attributes:
        passed: No test told the samples from true draws. True draws pass at least 49 times in 50. None is no verdict:
            no true draws could be had, and the one test that needs none found nothing.
        verdict: The same in words, with what can and cannot be concluded.
        beta: The local inverse temperature, by pseudo-likelihood.
        energy_beta: The global one, at which the model's mean energy equals the samples'.
        total_variation, kl: From the exact distribution, where that is feasible.
        moment_error: The root mean square error of the means and pair moments.
        perfect_total_variation, perfect_kl, perfect_moment_error: What `effective_reads` true draws show.
        frozen_share: The share of reads that no single flip would lower in energy.
        reference: The true draws: "exact", "sampled", or "unmixed" if they could not be trusted.
    """

    passed: bool | None
    verdict: str
    beta: float | None
    beta_stderr: float | None
    energy_beta: float | None
    energy_beta_stderr: float | None
    total_variation: float | None
    perfect_total_variation: float | None
    kl: float | None
    perfect_kl: float | None
    moment_error: float
    perfect_moment_error: float
    num_reads: int
    effective_reads: float
    frozen_share: float
    reference: str

    def __repr__(self) -> str:
        lines = {
            "reads": f"{self.num_reads:,}, worth {self.effective_reads:,.0f} independent ones",
            "β from single flips": Temperature(self.beta, self.beta_stderr),
            "β from mean energy": Temperature(self.energy_beta, self.energy_beta_stderr),
        }
        for name, field in [
            ("total variation", "total_variation"),
            ("KL, nats", "kl"),
            ("moment error", "moment_error"),
        ]:
            if (value := getattr(self, field)) is not None:
                lines[name] = f"{value:.4f} (perfect draws: {getattr(self, f'perfect_{field}'):.4f})"
        lines["reference"] = f"{self.reference} draws"
        return "\n".join([textwrap.fill(self.verdict, 100), *(f"  {name:<21}{text}" for name, text in lines.items())])


def audit(
    model: BoltzmannMachine | dimod.BinaryQuadraticModel,
    sampleset: dimod.SampleSet,
    *,
    beta: float = 1.0,
    seed: Seed = 0,
) -> Audit:
    """Test whether `sampleset` holds draws from exp(−β·E). docs/experiments.md describes the tests.

    Args:
        model: A machine, or a BQM.
        sampleset: Reads of every unit, or of the visible ones alone, which are then tested against their marginal.
            A BQM's visible units are those that were read. Any vartype, column order or aggregation will do.
        beta: The inverse temperature that the reads should have.
        seed: Fixes the true draws that they are compared with.

    Returns:
        The verdict, with the figures behind it.

    Raises:
        InputError: If there are no reads.
        SamplerError: If the reads' variables or values do not fit the model.
    """
    is_bqm = isinstance(model, dimod.BinaryQuadraticModel)
    model = BoltzmannMachine.from_bqm(model) if is_bqm else model
    check_model(model)
    beta, rng = check_number("beta", beta), random_generator(seed).spawn(1)[0]
    reads = _reads(model, sampleset, rng, any_may_be_hidden=is_bqm)
    found = compare(reads, beta, rng)

    # Failing at this temperature, they may yet be Boltzmann at another.
    energy, at_own, is_trusted = found.energy, None, found.reference != "unmixed"
    if found.failures and is_trusted and energy.beta is None and (reads.local.beta or 0) > 0:
        energy = compare(reads, reads.local.beta or 0, rng).energy
    if found.failures and energy.beta is not None and energy.beta > 0:
        at_own = compare(reads, energy.beta, rng)
    is_conclusive = reads.effective >= min(_FEWEST_EFFECTIVE_READS, reads.size / 2)
    own, perfect = (pair or (None, None) for pair in (found.divergence, found.perfect_divergence))
    return Audit(
        is_conclusive and not found.failures if is_trusted or found.failures else None,
        " ".join(_verdict(reads, beta, found, energy, at_own, is_conclusive)),
        *reads.local,
        *energy,
        own[0],
        perfect[0],
        own[1],
        perfect[1],
        found.moment_error,
        found.perfect_moment_error,
        reads.size,
        reads.effective,
        float(reads.frozen_share),
        found.reference,
    )


def _reads(
    model: BoltzmannMachine, sampleset: dimod.SampleSet, rng: np.random.Generator, *, any_may_be_hidden: bool
) -> Reads:
    variables = set(getattr(sampleset, "variables", ()))
    is_read = np.array([label in variables for label in model.labels], bool)
    if not is_read.any() or not (any_may_be_hidden or (is_read != model.graph.is_hidden).all()):
        is_read[:] = True  # so that a missing unit is named
    rows, counts = read_sampleset(sampleset, [model.labels[unit] for unit in np.flatnonzero(is_read)])
    if not counts.any() or not model.labels:
        raise InputError("There is nothing to audit; give at least one read of at least one unit.")
    check_limit("reads", counts.sum(dtype=float), MAX_READS)
    if not counts.all():
        rows, counts = rows[counts > 0], counts[counts > 0]
    bounds = groups.bounds_of(model.graph.topology.groups_among(is_read), rows.shape[1])
    if len(model.graph.topology.groups) and (clashes := groups.are_clashes(rows, bounds).any(axis=1)).any():
        raise SamplerError(
            f"{counts[clashes].sum():,} of the reads give a categorical column two values at once, which the model "
            "never does. Leave those out to test the rest."
        )
    claimed = sampleset.info.get("effective_reads")
    claimed = float(claimed) if isinstance(claimed, int | float) and claimed > 0 else math.inf
    if is_read.all():
        return Reads(model.network, rows, counts, claimed, rng)
    return VisibleReads(model.network, is_read, rows, counts, claimed, rng)


def _verdict(
    reads: Reads, beta: float, found: Comparison, energy: Temperature, at_own: Comparison | None, is_conclusive: bool
) -> list[str]:
    claim = f"draws from the model at β = {beta:g}"
    if found.failures:
        sentences = [f"Failed. These are not {claim}: {'; '.join(found.failures)}."]
    elif found.reference == "unmixed":
        sentences = [f"No verdict. Independent runs gave no trustworthy {claim} to compare these reads with."]
    elif is_conclusive:
        sentences = [f"Passed. No test tells these {reads.size:,} reads from {claim}."]
    else:
        sentences = [
            "Not passed. The reads are worth so few independent ones that nothing can be concluded; run for longer."
        ]
    if at_own is not None and at_own.reference != "unmixed" and is_conclusive:
        fits = "No temperature fits them, not even" if at_own.failures else "They are consistent with"
        sentences.append(f"{fits} β = {energy}, which matches their mean energy.")
    if reads.frozen_share >= _FROZEN_SHARE and reads.network.parameters.any():
        sentences.append(
            f"They are nearly frozen: {reads.frozen_share:.2%} are local minima. That shows which low states were "
            "found and how evenly, but little about higher ones."
        )
        if reads.local.beta is not None:
            sentences.append(
                f"The local β rests on {reads.excited:,} excited reads, which readout errors or a late relaxation "
                "could explain, so it need not be the sampler's temperature."
            )
    if isinstance(reads, VisibleReads):
        read, units = reads.states.shape[1], reads.network.num_units
        sentences.append(f"They hold {read:,} of the {units:,} units, and the rest are summed out.")
    if isinstance(reads, VisibleReads) and reads.marginal is None:
        sentences.append("Those are linked to each other, so only moments are compared, and no temperature is found.")
    elif reads.local.beta is None:
        sentences.append("The temperature is undetermined, because too few flips would change the energy either way.")
    if is_conclusive and reads.effective < _FEWEST_EFFECTIVE_READS:
        sentences.append("So few reads can reveal only a gross fault.")
    if found.reference == "unmixed":
        sentences.append("Only the local β was tested, and it says nothing of the weights of modes.")
    if reads.has_kin:
        sentences.append(f"They seem to share ancestors, so they count as {reads.effective:,.0f} independent reads.")
    elif not reads.has_time_order and reads.size > 1:
        sentences.append("The rows are merged or sorted, and show no kinship, so they are taken to be independent.")
    return sentences
