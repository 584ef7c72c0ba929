"""Machines on the device's own graph: where their units sit, and that they stay there."""

import numpy as np
import oracle
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bm_quantum as bmq
from bm_quantum.hardware import packing

QPU = bmq.SimulatedQPU("pegasus", size=4, mode="thermal")


def is_on_the_graph(model):
    qubits = model.placement
    has_own_qubits = len(set(qubits.values())) == len(model.labels)
    return has_own_qubits and all(qubits[v] in QPU.adjacency[qubits[u]] for u, v in model.links)


def neighbours(model, units):
    return {other for pair in model.links for unit, other in (pair, pair[::-1]) if unit in units}


@given(visible=st.integers(2, 40), hidden=st.integers(0, 120), num_targets=st.integers(0, 5))
def test_any_size_is_a_subgraph_with_its_columns_in_order(visible, hidden, num_targets):
    names = [f"x{column}" for column in range(visible)]
    model = bmq.native_machine(names, hidden, QPU, targets=names[1 : 1 + num_targets])
    assert (list(model.visible), len(model.hidden)) == (names, hidden)
    assert is_on_the_graph(model)
    assert {copy for own in model.copies.values() for copy in own} <= set(model.hidden)


def test_no_column_is_left_on_the_rim_and_each_input_reaches_each_class():
    plain = bmq.native_machine(30, None, QPU)
    assert min(len(neighbours(plain, [unit])) for unit in plain.visible) >= 12
    model = bmq.native_machine(43, None, QPU, targets=[40, 41, 42])
    for target, copies in model.copies.items():
        assert neighbours(model, [target, *copies]) >= set(range(40))


def test_with_no_data_neighbouring_columns_sit_together():
    model = bmq.native_machine(41, 150, QPU, targets=[40])
    around = [neighbours(model, [column]) for column in range(40)]
    next_door, far_apart = (sum(len(around[k] & around[k + step]) for k in range(20)) for step in (1, 17))
    assert next_door > 2 * far_apart


def test_related_columns_sit_together_and_informative_ones_beside_their_target():
    rng = np.random.default_rng(0)
    causes = rng.integers(2, size=(2000, 20))
    frame = pd.DataFrame(np.c_[causes, causes ^ (rng.random(causes.shape) < 0.1), causes[:, 7]])
    blind, informed = (bmq.native_machine(41, 150, QPU, targets=[40], copies=1, data=data) for data in (None, frame))

    def shared_neighbours(model):
        return sum(len(neighbours(model, [column]) & neighbours(model, [column + 20])) for column in range(20))

    assert shared_neighbours(informed) > 2 * shared_neighbours(blind)
    assert neighbours(informed, [40]) >= {7, 27}


def test_a_placement_is_kept_and_never_searched_for(monkeypatch, tmp_path):
    monkeypatch.setattr(packing, "find_layout", None)
    qubits = np.random.default_rng(0).permutation(QPU.nodelist).tolist()
    # Labels that name other qubits than their own.
    names = qubits[20:30]
    chosen = dict(zip(names[:8], qubits, strict=False)) | {names[9]: qubits[10:13]}
    oracle.randomised(bmq.native_machine(names, 150, QPU, targets=names[9:], placement=chosen), scale=0.2).save(
        tmp_path / "model.npz"
    )
    model, annealer = bmq.read_model(tmp_path / "model.npz"), bmq.Annealer(QPU, refine_sweeps=0)
    assert [model.placement[name] for name in names[:8]] == qubits[:8]
    assert {model.placement[unit] for unit in (names[9], *model.copies[names[9]])} == set(qubits[10:13])
    first_copy = annealer.layout(model.to_bqm("SPIN")).embeddings(model.labels)[0]
    assert first_copy == {label: [qubit] for label, qubit in model.placement.items()}
    for clamp in (None, {names[0]: 1, names[9]: 0}):
        assert bmq.dry_run(model, annealer, clamp=clamp).layout.lengths.max() == 1
        assert bmq.sample(model, annealer, num_reads=64, clamp=clamp).info["longest_chain"] == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"placement": {"a": -1}}, "does not have"),
        ({"placement": {"c": QPU.nodelist[0]}}, "not a visible unit"),
        ({"placement": [QPU.nodelist[0]] * 2}, "twice"),
        ({"placement": QPU.nodelist[:3]}, "lists 3 qubits"),
        ({"placement": {"a": QPU.nodelist[:2]}}, "or a target several"),
        ({"targets": ["c"]}, "not a unit"),
        ({"copies": 2}, "give targets"),
        ({"targets": ["a"], "copies": 9}, "only 5"),
        ({"data": np.zeros((4, 3))}, "3 columns"),
    ],
)
def test_mistakes_are_named(options, cause):
    with pytest.raises(bmq.InputError, match=cause):
        bmq.native_machine(["a", "b"], 5, QPU, **options)
