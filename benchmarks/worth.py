"""When an annealer is worth paying for: our time to reach the energies of real jobs, beside their bills."""

import json
from collections.abc import Iterator
from pathlib import Path

import dimod
import numpy as np

import bm_quantum as bmq
from benchmarks import real_jobs
from benchmarks.timing import SEEDS, Row, duration, timed, with_spread
from bm_quantum.kernels import bits, gibbs

# One block for each core. Reads are independent, so the time for more is in proportion.
_READS = 128
_SWEEPS = [round(250 * 2 ** (half / 2)) for half in range(17)]
_BETAS = np.geomspace(0.4, 10, 50)


def _mean_energy_after(model: bmq.BoltzmannMachine, num_sweeps: int, seed: int) -> float:
    rng = np.random.default_rng(seed)
    states = bits.random_states(bits.count_blocks(_READS), len(model.labels), rng)
    for beta in _BETAS:
        gibbs.sweep(model.network, states, rng, round(num_sweeps / len(_BETAS)), beta=beta)
    return float(gibbs.energies(model.network, states).mean() + model.offset)


def _to_reach(bqm: dimod.BQM, energy: float, seed: int, first: int) -> tuple[int, float]:
    """The fewest sweeps, from `first` on, that give this mean energy or less, and their seconds for one read."""
    model = bmq.BoltzmannMachine.from_bqm(bqm)
    _mean_energy_after(model, len(_BETAS), seed)
    for num_sweeps in _SWEEPS[_SWEEPS.index(first) :]:
        found, seconds = timed(_mean_energy_after, model, num_sweeps, seed)
        if found <= energy:
            return num_sweeps, seconds / _READS
    raise RuntimeError(f"{_SWEEPS[-1]:,} sweeps do not reach the job's energy.")


def worth(folder: Path) -> Iterator[Row]:
    real = folder / "hardware" / "real"
    with np.load(real / "native_spin_glasses.npz") as file:
        records = json.loads(str(file["meta"]))
    jobs = [*real_jobs.glass_jobs(real, "pegasus"), *real_jobs.glass_jobs(real, "zephyr")]
    for record, job in zip(records, jobs, strict=True):
        energy, billed = real_jobs.mean_energy(job, job.spins, job.counts), record["timing"]["qpu_access_time"] / 1e6
        runs = [_to_reach(job.bqm, energy * record["n"], SEEDS[0], _SWEEPS[0])]
        # Other seeds need not try anneals that fell far short.
        first = _SWEEPS[max(0, _SWEEPS.index(runs[0][0]) - 2)]
        runs += [_to_reach(job.bqm, energy * record["n"], seed, first) for seed in SEEDS[1:]]
        sweeps, seconds = np.transpose(runs) * [[1], [record["reads"]]]
        yield {
            "Real job": f"{record['system']}, {record['n']:,} qubits, {record['reads']:,} reads",
            "Mean energy per spin": f"{energy:.3f}",
            "Billed": duration(billed),
            "Our sweeps": with_spread(sweeps, "{:,.0f}"),
            "Our time": with_spread(seconds, duration),
            "Cores to match it": f"{2 * np.median(seconds) / billed:,.0f}",
        }
