"""Counts, weights and copies of rows, and the penalty that is tuned on them."""

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bm_quantum as bmq
from bm_quantum import BoltzmannMachine as Machine
from bm_quantum.learning.rows import informative_rows
from bm_quantum.research.families import bars_and_stripes


@pytest.mark.parametrize("as_shares", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_patterns_with_counts_train_as_their_copies_do(seed, as_shares):
    data = oracle.draws(oracle.two_modes(9, 0.02, -0.2), 600)
    patterns, counts = np.unique(data, axis=0, return_counts=True)
    shape, weights = Machine.fully_connected(9), counts / counts.sum() if as_shares else counts
    weighted, expanded = bmq.fit(shape, patterns, row_weights=weights, seed=seed), bmq.fit(shape, data, seed=seed)
    assert "held-out" in str(weighted.recipe)
    assert weighted.info["log_likelihood"] == pytest.approx(expanded.info["log_likelihood"], abs=0.02)


def test_a_table_of_exact_chances_gives_back_its_model():
    truth = oracle.glass(7)
    result = bmq.fit(Machine.fully_connected(7), oracle.all_states(7), row_weights=oracle.chances(truth), seed=0)
    np.testing.assert_allclose(result.model.parameters, truth.parameters, atol=0.05)


def test_a_bootstrap_resample_is_penalised_about_as_its_original_is():
    _, data = oracle.clusters(24, 2, 300, noise=0.25)
    shape, seeds = Machine.fully_connected(24), range(4)
    resamples = [data[np.random.default_rng(seed).integers(300, size=300)] for seed in seeds]
    original = np.median([bmq.fit(shape, data, seed=seed).info["l2"] for seed in seeds])
    resampled = [bmq.fit(shape, resamples[seed], seed=seed).info["l2"] for seed in seeds]
    assert min(resampled) > original / 3
    assert np.median(resampled) < 3 * original


@given(st.lists(st.integers(1, 30), min_size=1, max_size=40), st.floats(0.1, 0.4), st.integers(0, 99))
def test_a_split_loses_nothing_and_keeps_a_few_copies_together(counts, share, seed):
    rows = informative_rows(oracle.all_states(6)[: len(counts)].astype(np.int8), counts)
    kept, held_out = rows.split(share, np.random.default_rng(seed))
    assert min(kept.size, held_out.size) > 0
    np.testing.assert_allclose(
        kept.column_counts()[0] + held_out.column_counts()[0], rows.column_counts()[0], atol=1e-9
    )
    on_both_sides = {*map(bytes, kept.values)} & {*map(bytes, held_out.values)}
    if len(counts) >= 20:
        assert all(count > 4 for row, count in zip(rows.values, counts, strict=True) if bytes(row) in on_both_sides)


def test_a_whole_set_of_patterns_is_told_from_a_sample():
    rng, bars = np.random.default_rng(0), bars_and_stripes().astype(np.int8)
    assert all(informative_rows(rows).is_designed() for rows in (bars, np.tile(bars, (3, 1)), np.eye(8, dtype=np.int8)))
    assert not informative_rows(bars[rng.integers(30, size=30)]).is_designed()
    samples = rng.integers(2, size=(1000, 5, 6), dtype=np.int8)
    assert sum(informative_rows(rows).is_designed() for rows in samples) < 10
