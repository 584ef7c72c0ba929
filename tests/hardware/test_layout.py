import itertools

import minorminer
import networkx as nx
import numpy as np
import oracle
import pytest
from dwave.embedding import is_valid_embedding

import bm_quantum as bmq
from bm_quantum import BoltzmannMachine as Machine


@pytest.mark.parametrize("device", ["zephyr", "pegasus"])
@pytest.mark.parametrize(
    "model", [Machine.fully_connected(6), Machine.fully_connected(26), Machine.restricted(7, 5)], ids=repr
)
def test_copies_are_valid_and_disjoint(model, device):
    qpu = bmq.SimulatedQPU(device, size=5, defects=0.04)
    copies = bmq.dry_run(model, bmq.Annealer(qpu)).layout.embeddings(model.labels)
    qubits = [qubit for copy in copies for qubit in itertools.chain(*copy.values())]
    assert len(qubits) == len(set(qubits))
    assert len(model.labels) > 12 or len(qubits) > 0.4 * len(qpu.nodelist)
    assert all(is_valid_embedding(copy, nx.Graph(model.links), qpu.to_networkx_graph()) for copy in copies)


def test_a_subgraph_needs_no_chains():
    annealer = bmq.Annealer(bmq.SimulatedQPU(size=4))
    whole = Machine.from_graph(annealer.qpu.to_networkx_graph())
    for model in (Machine.from_graph(nx.cycle_graph(8)), whole, bmq.native_machine(["a", "b"], 300, annealer)):
        assert bmq.dry_run(model, annealer).layout.lengths.max() == 1


def test_a_native_machine_trains_on_the_device():
    annealer, data = bmq.Annealer(bmq.SimulatedQPU(size=2), budget=2), oracle.draws(oracle.two_modes(6), 500)
    model = bmq.fit(bmq.native_machine(6, 20, annealer), data, annealer, seed=0).model
    assert (
        bmq.log_likelihood(model, data, seed=0).value > oracle.log_likelihoods(oracle.two_modes(6), data).mean() - 0.15
    )


def test_layouts_are_cached_by_graph(monkeypatch):
    model, qpu = Machine.fully_connected(7), bmq.SimulatedQPU(size=3)
    first = bmq.dry_run(model, bmq.Annealer(qpu)).layout
    with monkeypatch.context() as patch:
        patch.delattr(minorminer, "find_embedding")
        np.testing.assert_array_equal(bmq.dry_run(model, bmq.Annealer(qpu)).layout.qubits, first.qubits)
    qpu.remove_qubits(first.labels[:1])
    assert first.labels[0] not in bmq.dry_run(model, bmq.Annealer(qpu)).layout.labels


@pytest.mark.parametrize("model", [Machine.fully_connected(400), Machine.restricted(784, 16)], ids=repr)
def test_too_large_says_what_would_fit(model):
    with pytest.raises(bmq.HardwareError, match="What fits is about"):
        bmq.sample(model, "simulated-qpu")
