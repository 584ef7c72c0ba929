import dimod
import networkx as nx
import numpy as np
import oracle
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import bm_quantum as bmq
from bm_quantum import BoltzmannMachine as Machine

LABELS = st.one_of(st.integers(-5, 20), st.text(max_size=3), st.tuples(st.integers(0, 2), st.text(max_size=1)))
VALUES = st.floats(-50, 50)


@st.composite
def machines(draw):
    labels = draw(st.lists(LABELS, min_size=1, max_size=6, unique=True))
    pairs = [(u, v) if draw(st.booleans()) else (v, u) for i, u in enumerate(labels) for v in labels[:i]]
    weights = {pair: draw(VALUES) for pair in pairs if draw(st.booleans())}
    hidden = [label for label in labels[1:] if draw(st.booleans())]
    return Machine([draw(VALUES) for _ in labels], weights, labels=labels, hidden=hidden, offset=draw(VALUES))


def assert_same_energies(model, other):
    states = oracle.all_states(len(model.labels))
    columns = [model.labels.index(label) for label in other.labels]
    np.testing.assert_allclose(other.energy(states[:, columns]), oracle.energies(model), atol=1e-9)


def test_the_worked_case():
    biases, weights, constant = Machine([1, -2], {(0, 1): 4}).spin_parameters()
    assert (biases.tolist(), weights[0, 1], constant) == ([1.5, 0], 1, -0.5)


@given(machines())
def test_ocean_gives_every_state_our_energy(model):
    states, expected = oracle.all_states(len(model.labels)), oracle.energies(model)
    spins = (2 * states - 1, model.labels)
    for bqm, samples in [
        (model.to_bqm(), (states, model.labels)),
        (model.to_bqm("SPIN"), spins),
        (dimod.BQM.from_ising(*model.to_ising()), spins),
        (dimod.BQM.from_qubo(*model.to_qubo()), (states, model.labels)),
    ]:
        np.testing.assert_allclose(bqm.energies(samples), expected, atol=1e-9)


@given(machines())
def test_round_trips_keep_energies(model):
    for vartype in ("BINARY", "SPIN"):
        assert_same_energies(model, Machine.from_bqm(model.to_bqm(vartype)))
    assert_same_energies(model, Machine.from_ising(*model.to_ising()))


@pytest.mark.parametrize("form", ["model", "bqm", "ising", "qubo"])
@given(model=machines())
def test_files_round_trip(model, form, tmp_path_factory):
    bmq.write_model(model, path := tmp_path_factory.mktemp("files") / "problem", form)
    assert_same_energies(model, loaded := bmq.read_model(path))
    assert form == "bqm" or set(loaded.hidden) == set(model.hidden)


@given(machines(), st.randoms())
def test_relabelling_changes_nothing(model, random):
    order = random.sample(range(len(model.labels)), len(model.labels))
    shuffled = Machine(
        model.biases[order],
        model.weights[order][:, order],
        labels=[model.labels[unit] for unit in order],
        offset=model.offset,
    )
    assert_same_energies(model, shuffled)
    assert bmq.log_partition(shuffled).value == pytest.approx(oracle.log_z(model), abs=1e-8)


@given(machines())
def test_gaps_and_the_bias_unit(model):
    states, energies = oracle.all_states(len(model.labels)), oracle.energies(model)
    for unit in range(len(model.labels)):
        numbers = np.arange(len(states))
        gaps = energies[numbers & ~(1 << unit)] - energies[numbers | 1 << unit]
        np.testing.assert_allclose(model.energy_gaps(states)[:, unit], gaps, atol=1e-9)
    folded = model.with_bias_unit()
    assert not folded.biases.any()
    np.testing.assert_allclose(folded.energy(np.c_[states, np.ones(len(states))]), energies, atol=1e-9)


@given(machines())
def test_settling_ends_in_a_local_minimum(model):
    starts = oracle.all_states(len(model.labels))
    settled = bmq.settle(model, starts)
    assert (model.energy_gaps(settled) * (2 * settled - 1) >= -1e-9).all()
    assert (model.energy(settled) <= model.energy(starts) + 1e-9).all()


def test_labels_keep_their_types_in_a_file(tmp_path):
    Machine([1, 2, 3], {}, labels=[(0, 1), "0", 0]).save(tmp_path / "model.npz")
    assert Machine.load(tmp_path / "model.npz").labels == ((0, 1), "0", 0)


def test_constructors():
    assert len(Machine.fully_connected(3, 2).links) == 10
    assert Machine.restricted(["a", "b"], 2).hidden == ("h0", "h1")
    assert len(Machine.deep(4, 3, 2).links) == 18
    assert Machine.from_graph(nx.path_graph("abc"), hidden=["b"]).visible == ("a", "c")
    assert Machine.from_thresholds([1, 2], [[0, 3], [3, 0]]).energy([1, 1]) == 0
    ring = scipy.sparse.diags_array([np.ones(199_999)] * 2, offsets=[1, -1])
    assert len(Machine(np.zeros(200_000), ring).parameters) == 399_999


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Machine([0, 0], [[0, 1], [2, 0]]), "symmetric"),
        (lambda: Machine([0, 0], {(0, 1): 1, (1, 0): 2}), "symmetric"),
        (lambda: Machine([0, 0], [[1, 0], [0, 0]]), "self-link"),
        (lambda: Machine([0, np.nan], {}), "finite"),
        (lambda: Machine([0, 0], {(0, 1): 1e300}), "limit"),
        (lambda: Machine([0, 0], {}, labels=["a", "a"]), "duplicate"),
        (lambda: Machine([0, 0], {(0, 7): 1}), "not a unit"),
        (lambda: Machine([0, 0], np.zeros((3, 3))), "shape"),
        (lambda: Machine.restricted(3, -1), "whole number"),
        (lambda: Machine.fully_connected(2).energy([1, -1]), "0 or 1"),
        (lambda: Machine.fully_connected(2).to_bqm("ISING"), "vartype"),
    ],
)
def test_bad_models_are_clear_errors(build, cause):
    with pytest.raises(bmq.Error, match=cause):
        build()
