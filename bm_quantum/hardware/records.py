"""The archive of paid reads: a file for each job. Its layout is described in docs/formats.md."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import dimod
import numpy as np

from bm_quantum.errors import InputError
from bm_quantum.hardware.layout import embeddings_of
from bm_quantum.hardware.programming import unembed
from bm_quantum.kernels import bits
from bm_quantum.kernels.network import Network
from bm_quantum.model.archive import labels_from_json, labels_to_json, stored_network
from bm_quantum.model.conversions import to_bqm
from bm_quantum.model.graph import Label
from bm_quantum.samplers.samplesets import Draws, make_sampleset
from bm_quantum.storage import PathLike, read_archive, write_archive

__all__ = ["load_reads"]

VERSION = 1
FOLDER_NAME = "reads"


class Problem(NamedTuple):
    """What a job was meant to sample, and what it takes to read its answer."""

    labels: Sequence[Label]
    network: Network
    qubits: Sequence[Label]
    lengths: np.ndarray
    flipped: np.ndarray
    facts: dict[str, Any]

    @property
    def embeddings(self) -> list[dict[Label, list[Label]]]:
        return embeddings_of(self.labels, self.qubits, self.lengths)


def write_record(folder: Path, job: str, problem: Problem, reads: np.ndarray | None = None, **facts: Any) -> None:
    """Written first without reads, so that an answer can still be made sense of after a crash."""
    topology = problem.network.topology
    header = {"labels": labels_to_json(problem.labels), "qubits": labels_to_json(problem.qubits)}
    arrays = {
        "biases": problem.network.biases,
        "links": np.stack([topology.first, topology.second], axis=1),
        "weights": problem.network.weights,
        "chain_lengths": problem.lengths,
        "flipped": problem.flipped,
        "reads": np.packbits(np.zeros((0, len(problem.qubits)), bool) if reads is None else reads, axis=1),
    }
    write_archive(record_path(folder, job), "reads", VERSION, header | {"facts": problem.facts | facts}, arrays)


def record_path(folder: Path, job: str) -> Path:
    return folder / FOLDER_NAME / f"{job}.npz"


def read_record(path: PathLike) -> tuple[Problem, np.ndarray]:
    with read_archive(path, "reads", VERSION) as (header, arrays):
        labels, qubits = labels_from_json(header["labels"]), labels_from_json(header["qubits"])
        lengths, flipped = (arrays["chain_lengths"].astype(np.int64, casting="safe"), arrays["flipped"].astype(bool))
        fits = lengths.min() > 0 and lengths.sum() == len(qubits) and flipped.shape == lengths.shape
        if not fits or len(lengths) % len(labels) or arrays["reads"].shape[1:] != (-(-len(qubits) // 8),):
            raise ValueError("its chains do not fit its qubits")
        network = Network(*stored_network(len(labels), arrays))
        reads = np.unpackbits(arrays["reads"], axis=1, count=len(qubits)).view(np.int8)
        return Problem(labels, network, qubits, lengths, flipped, dict(header["facts"])), reads


def best_rows(folder: Path, jobs: Sequence[str], num_units: int, rng: np.random.Generator) -> np.ndarray | None:
    """The rows that these jobs gave for a model of `num_units`: those with no broken chain, if there are any."""
    found = []
    for path in filter(Path.exists, (record_path(folder, job) for job in jobs)):
        problem, reads = read_record(path)
        if len(reads) and problem.facts.get("purpose") == "reads" and len(problem.labels) == num_units:
            rows, broken = unembed(reads, problem.lengths, problem.flipped, num_units, rng)
            found.append(rows if broken.all() else rows[broken == 0])
    return np.concatenate(found) if found else None


def solver_of(folder: PathLike) -> str | None:
    """The solver that the folder's latest job was sent to."""
    latest = max(Path(folder, FOLDER_NAME).glob("*.npz"), default=None)
    return None if latest is None else read_record(latest)[0].facts.get("solver")


def load_reads(path: PathLike, *, calibration: bool = False) -> list[dimod.SampleSet]:
    """Reload, offline, the paid reads in a run's folder or in one of its files: a BINARY SampleSet for each job.

    Each has a row for every read of every copy, unrefined, with the vector `chain_break_fraction`. Rows where
    that is 0 are the faithful ones. `info["bqm"]` is the model that the job sampled, and the rest of `info`
    holds its controls. Row k is from copy k, counting round and round.

    Args:
        calibration: Also return the probes of uncoupled qubits.
    """
    path = Path(path)
    if not path.is_file() and not (path / FOLDER_NAME).is_dir():
        raise InputError(f"{path} holds no QPU reads; give the folder of a run on an Annealer.")
    samplesets = []
    for file in [path] if path.is_file() else sorted((path / FOLDER_NAME).glob("*.npz")):
        problem, reads = read_record(file)
        if len(reads) and (calibration or path.is_file() or problem.facts.get("purpose") != "probe"):
            rows, broken = unembed(
                reads, problem.lengths, problem.flipped, len(problem.labels), np.random.default_rng(0)
            )
            job = {"bqm": to_bqm(problem.network, problem.labels), "embeddings": problem.embeddings}
            draws = Draws(bits.pack(rows), len(rows), problem.facts | job)
            sampleset = make_sampleset(draws, problem.network, problem.labels, 0.0)
            samplesets.append(dimod.append_data_vectors(sampleset, chain_break_fraction=broken))
    return samplesets
