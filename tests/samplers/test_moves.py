import numpy as np
import oracle
import pytest

from bm_quantum import BoltzmannMachine as Machine
from bm_quantum.kernels import bits, gibbs
from bm_quantum.samplers.moves import Moves, find_moves
from bm_quantum.samplers.scouts import scout_whole


@pytest.mark.parametrize("beta", [0.5, 1.0])
def test_any_sets_at_all_lead_to_the_distribution(beta):
    model, rng = oracle.glass(6), np.random.default_rng(0)
    sets = [[0], [0, 1], [1, 2], [2, 3, 5], [3, 4], [5, 1], [0, 1, 2, 3, 4, 5], [4]]
    bounds = np.cumsum([0, *map(len, sets)])
    moves = Moves(model.network, bounds, np.concatenate(sets), np.ones(8), np.ones(8))
    states = np.zeros((1500, 6), np.uint64)
    moves.flip(states, rng.integers(8, size=1000), rng, beta)
    assert oracle.is_boltzmann(model, oracle.sampleset_of(model, states), beta)
    assert not oracle.is_boltzmann(model, oracle.sampleset_of(model, states), 1.06 * beta)


def one_hot():
    return Machine(np.linspace(-1, 1, 8) + 500, -1000 * (1 - np.eye(8)))


def knapsack():
    sizes = np.array([1, 2, 3, 1, 2, 3, 4, 5])
    return Machine(np.linspace(-1, 1, 8) + 50 * sizes * (16 - sizes), -100 * np.outer(sizes, sizes) * (1 - np.eye(8)))


@pytest.mark.parametrize("model", [one_hot(), knapsack()], ids=["one-hot", "knapsack"])
def test_learnt_moves_cross_a_penalty_that_sweeps_cannot(model):
    rng = np.random.default_rng(0)
    scouts = scout_whole(model.network, 8, rng)
    moves, states = find_moves(model.network, scouts, rng), bits.repeated(scouts, 512, 200)
    gibbs.sweep(model.network, states, rng, 300)
    assert not oracle.is_boltzmann(model, oracle.sampleset_of(model, states))
    for _ in range(1000):
        moves.offer(states, rng)
    assert oracle.is_boltzmann(model, oracle.sampleset_of(model, states))
