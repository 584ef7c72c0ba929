import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp

from bm_quantum import BoltzmannMachine as Machine
from bm_quantum.kernels import bits
from bm_quantum.samplers.annealing import pooled
from bm_quantum.samplers.bridge import bridge, bridge_rows


def bridged(model, hints, seed, blocks=32):
    rng = np.random.default_rng(seed)
    return pooled(bridge(model.network, bits.pack(hints), blocks, rng, components=32, stride=0.2), rng)


@pytest.mark.parametrize("share", [0.5, 0.1])
def test_hints_find_a_narrow_mode_and_do_not_set_its_share(share):
    chances, rng = np.array([[0.2] * 100, [0.95] * 100]), np.random.default_rng(0)
    model, log_z = oracle.class_machine(chances, [1 - share, share], spare=39)
    classes = (np.arange(256) < 5).astype(int)
    hints = np.c_[rng.random((256, 100)) < chances[classes], classes, np.zeros((256, 39))]
    run = bridged(model, hints, 0)
    stderr = np.sqrt(share * (1 - share) / run.families)
    assert abs(bits.means(run.states)[100] - share) < 4 * stderr < share - classes.mean()
    assert abs(run.log_ratios[0] - log_z) < 4 * run.stderr + 1e-3 < -np.log(1 - share) + 0.1


@settings(max_examples=10)
@given(seed=st.integers(0, 1000), size=st.integers(1, 12), scale=st.floats(0.1, 0.8))
def test_log_z_of_any_glass_from_useless_hints(seed, size, scale):
    model = oracle.glass(size, seed, scale)
    runs = [bridged(model, np.zeros((64, size)), run_seed, 8).log_ratios[0] for run_seed in range(12)]
    assert (
        abs(logsumexp(runs) - np.log(12) - model.offset - oracle.log_z(model)) < 5 * np.std(runs) / np.sqrt(12) + 0.01
    )


def test_rows_with_linked_unknowns():
    model = oracle.randomised(Machine.fully_connected(5, 8), scale=0.7)
    rows = oracle.with_gaps(oracle.draws(model, 400)[:, :5], 0.3)
    expected = oracle.log_likelihoods(model, rows) + oracle.log_z(model)
    wide = model.graph.widen(np.nan_to_num(rows, nan=-1).astype(np.int8), -1)
    errors = bridge_rows(model.network, wide, 8, np.random.default_rng(0))[0] - expected
    assert abs(errors.mean()) < errors.var() + 4 * errors.std() / 20 < 0.15
