"""The fitted simulator: its kernel against exact answers, its likeness to real chips, its flaws and its controls.

The figures of real chips come from the public jobs that docs/simulator.md credits. No test needs those files.
"""

import dimod
import networkx as nx
import numpy as np
import oracle
import pytest
import scipy.sparse
from dwave.system import DWaveSampler
from hypothesis import given, settings
from hypothesis import strategies as st

import bm_quantum as bmq
from bm_quantum.kernels import bits
from bm_quantum.kernels.clusters import Clusters
from bm_quantum.kernels.network import Topology
from bm_quantum.kernels.runtime import one_thread
from bm_quantum.model.conversions import to_spins
from bm_quantum.simulator import anneal
from bm_quantum.simulator.description import describe
from bm_quantum.simulator.flaws import ErrorSizes, Flaws
from bm_quantum.simulator.tunnelling import tunnelling_groups
from bm_quantum.testing import LoopbackServer

FLAWLESS = {"control_error": 0, "drift": 0}


def spins(bqm, family="zephyr", num_reads=256, device=None, **parameters):
    """Reads from a chip whose working graph is the problem's own, with a column for each qubit in order."""
    graph = {"qubits": list(bqm.variables), "couplers": list(bqm.quadratic), "num_qubits": len(bqm)}
    properties = describe(family, 2, 0)["properties"] | graph
    properties.pop("per_group_coupling_range", None)
    qpu = bmq.SimulatedQPU({"properties": properties}, **device or {})
    reads = qpu.sample(bqm, num_reads=num_reads, auto_scale=False, answer_mode="raw", **parameters)
    return reads.record.sample[:, np.argsort(list(reads.variables))]


def lone(field, count=500):
    return dimod.BQM.from_ising([field] * count, {})


def chains(length, strength, field, count=100):
    links = {(qubit, qubit + 1): -strength for qubit in range(length * count) if (qubit + 1) % length}
    return dimod.BQM.from_ising([field / length] * (length * count), links)


def beta_in(field, reads):
    return np.arctanh(-reads.mean()) / field


@settings(max_examples=15)
@given(st.integers(2, 7), st.integers(0, 1000), st.floats(0.3, 1.5))
def test_flips_of_any_clusters_at_any_rates_reach_equilibrium(size, seed, beta):
    model, rng, count = oracle.glass(size, seed, 0.3), np.random.default_rng(seed), 64 * 400
    fields, couplings, _ = to_spins(model.network)
    membership = scipy.sparse.csr_array(np.r_[np.eye(size), rng.random((4, size)) < 0.5])
    states = np.zeros((400, size), np.uint64)
    clusters = Clusters(model.network.topology, couplings, membership)
    for _ in range(10):
        clusters.flip(states, fields, beta, np.r_[rng.uniform(2, 9, size), 0, 0.2, 1, 5], rng)
    samples = dimod.SampleSet.from_samples((bits.unpack(states), model.labels), "BINARY", np.zeros(count))
    assert oracle.is_boltzmann(model, samples, beta)
    assert not oracle.is_boltzmann(model, samples, beta + 1)


def test_a_free_spin_is_flipped_as_often_as_it_is_offered():
    free = Clusters(Topology(1, [], []), np.zeros(0), scipy.sparse.csr_array(np.eye(1)))
    for offers, share in [(0, 0), (0.1, 0.1), (1, 0.5), (30, 0.5)]:
        states = np.zeros((1000, 1), np.uint64)
        free.flip(states, np.zeros(1), 1.0, np.array([float(offers)]), np.random.default_rng(0))
        assert bits.means(states)[0] == pytest.approx(share, abs=0.015)


@given(st.lists(st.integers(1, 12), min_size=2, max_size=6), st.floats(0.3, 2), st.integers(0, 1000))
def test_every_chain_can_turn_over_whatever_its_strength(lengths, strength, seed):
    owners = np.repeat(np.arange(len(lengths)), lengths)
    first, second = np.arange(len(owners) - 1), np.arange(1, len(owners))
    weak = np.random.default_rng(seed).uniform(-0.5, 0.5, len(first)) * strength
    couplings = np.where(owners[first] == owners[second], -strength, weak)
    groups = tunnelling_groups(Topology(len(owners), first, second), couplings).membership.toarray()
    assert all((groups == (owners == chain)).all(axis=1).any() for chain in range(len(lengths)))


@pytest.mark.parametrize(("family", "published"), [("zephyr", 8.93), ("pegasus", 4.52)])
def test_uncoupled_qubits_show_the_published_temperature(family, published):
    assert beta_in(0.1, spins(lone(0.1), family)) == pytest.approx(published, rel=0.12)
    assert beta_in(0.1, spins(lone(0.1), family, device={"beta": 3})) == pytest.approx(3, rel=0.05)


def test_longer_anneals_of_16_qubits_are_as_cold_as_on_advantage2():
    # Two numbers of two bits each, tied to each other; four of these make up a recorded job.
    part = dimod.BQM.from_ising(
        [0.5, 0.25, 1, 0.5], {(0, 1): 1, (0, 2): 1, (0, 3): 0.5, (1, 2): 0.5, (1, 3): 0.25, (2, 3): 0.5}
    )
    model, copies = bmq.BoltzmannMachine.from_bqm(part), dimod.BQM("SPIN")
    for copy in range(100):
        copies.update(part.relabel_variables({qubit: 4 * copy + qubit for qubit in range(4)}, inplace=False))
    betas = np.linspace(4, 14, 200)
    mean_energies = [oracle.chances(model, beta) @ oracle.energies(model) for beta in betas]
    for microseconds, real in [(10, 7.3), (100, 9.2), (500, 10.4)]:
        reads = spins(copies, annealing_time=microseconds).reshape(-1, 4)
        found = np.interp(-part.energies((reads, range(4))).mean(), np.negative(mean_energies), betas)
        assert found == pytest.approx(real, rel=0.12)


def test_a_glass_is_annealed_as_deeply_as_by_thousands_of_sweeps():
    graph = nx.convert_node_labels_to_integers(bmq.SimulatedQPU("pegasus", size=4).to_networkx_graph())
    bqm = dimod.generators.uniform(graph, "SPIN", -1, 1, seed=0)
    bqm.add_linear_from({qubit: -field for qubit, field in bqm.linear.items()})

    def swept(count):
        return bmq.GibbsSampler().sample(bqm, beta=4.8, num_sweeps=count, num_reads=128, seed=0).record.energy.mean()

    ours = bqm.energies((spins(bqm, "pegasus", 128), range(len(bqm)))).mean()
    assert swept(200_000) < ours < swept(3000)


def test_longer_chains_freeze_earlier_and_the_ideal_device_does_not_care():
    fitted, ideal = (
        [beta_in(0.1, spins(chains(length, 2, 0.1), device=FLAWLESS | {"mode": mode})) for length in (1, 6, 12)]
        for mode in ("fitted", "thermal")
    )
    assert fitted[0] > 1.1 * fitted[1] > 1.3 * fitted[2]
    assert ideal == pytest.approx([8.5] * 3, rel=0.05)


@pytest.mark.parametrize(("pause", "real"), [(0, 0.601), (100, 0.650)])
def test_a_reverse_anneal_of_a_chain_relaxes_where_advantage_does(pause, real):
    rng = np.random.default_rng(0)
    bqm = dimod.BQM.from_ising([0] * 300, {(qubit, qubit + 1): rng.uniform(-1, 1) for qubit in range(299)})
    start = bmq.GibbsSampler().sample(bqm, num_reads=1, seed=0).first

    def fall(s):
        schedule = [(0, 1), (100 - pause / 2, s), *[(100 + pause / 2, s)] * (pause > 0), (200, 1)]
        reads = spins(bqm, "pegasus", 64, anneal_schedule=schedule, initial_state=dict(start.sample))
        return start.energy - bqm.energies((reads, range(300))).mean()

    assert fall(real - 0.03) > fall(0.4) / 2 > fall(real + 0.03)
    assert fall(0.95) == pytest.approx(0, abs=0.05)


def test_a_pause_near_the_freeze_out_cools_and_a_quench_warms():
    def beta(schedule):
        return beta_in(0.1, spins(lone(0.1), "pegasus", anneal_schedule=schedule))

    plain = beta([(0, 0), (20, 1)])
    assert beta([(0, 0), (13, 0.65), (1013, 0.65), (1020, 1)]) > 1.1 * plain
    assert beta([(0, 0), (9, 0.45), (9.3, 1)]) < 0.9 * plain
    assert beta([(0, 0), (4, 0.2), (1004, 0.2), (1020, 1)]) == pytest.approx(plain, rel=0.04)


def test_a_pause_lets_a_ferromagnet_of_many_weak_couplers_lose_its_domains():
    qpu = bmq.SimulatedQPU("pegasus", size=6, **FLAWLESS)
    job = {"num_reads": 256, "auto_scale": False, "answer_mode": "raw"}

    def split_reads(schedule):
        reads = qpu.sample_ising({}, dict.fromkeys(qpu.edgelist, -0.05), anneal_schedule=schedule, **job)
        return np.count_nonzero(np.abs(reads.record.sample.mean(axis=1)) < 0.7)

    assert split_reads([(0, 0), (1, 1)]) > 25
    assert split_reads([(0, 0), (0.45, 0.45), (500, 0.45), (500.55, 1)]) < 8


def test_an_h_gain_scales_the_fields_when_it_applies():
    def beta(h_gain):
        return beta_in(0.1, spins(lone(0.1), "pegasus", h_gain_schedule=h_gain))

    plain = beta([(0, 1), (20, 1)])
    assert beta([(0, -2), (20, -2)]) == pytest.approx(-2 * plain, rel=0.08)
    assert beta([(0, 1), (17, 1), (18, 0), (20, 0)]) == pytest.approx(plain, rel=0.04)


def test_a_flux_bias_acts_against_h_at_the_published_rate():
    # On Advantage_system6, −0.000652 Φ0 acts as h = 1 at the freeze-out.
    mean = spins(lone(0), "pegasus", flux_biases=np.full(500, 0.0000652)).mean()
    assert mean == pytest.approx(-spins(lone(0.1), "pegasus").mean(), rel=0.12)


@pytest.mark.parametrize(
    ("mode", "parameters", "cause"),
    [
        ("fitted", {"anneal_schedule": [(0, 0), (0.1, 1)]}, "slope"),
        ("fitted", {"anneal_schedule": [(0, 0), (9, 0.5), (8, 1)]}, "times must rise"),
        ("fitted", {"anneal_schedule": [(0, 1), (9, -0.5), (20, 1)]}, "from 0 to 1"),
        ("fitted", {"anneal_schedule": [(0, 1), (9, 0.5), (20, 1)]}, "needs both"),
        ("fitted", {"initial_state": {0: 1}}, "needs both"),
        ("fitted", {"anneal_schedule": [(0, 1), (9, 0.5), (20, 1)], "initial_state": {0: 1}}, "no value for qubit 1"),
        ("fitted", {"reinitialize_state": False}, "does not simulate"),
        ("fitted", {"h_gain_schedule": [(0, 2), (20, 2)]}, "from -1 to 1"),
        ("fitted", {"h_gain_schedule": [(0, 1), (30, 1)]}, "no later"),
        ("fitted", {"flux_biases": [0.001]}, "one for each qubit"),
        ("fitted", {"fast_anneal": True}, "every h to be zero"),
        ("thermal", {"h_gain_schedule": [(0, 1), (20, 1)]}, "default mode"),
        ("thermal", {"flux_biases": [0.001, 0]}, "default mode"),
        ("rotor", {"anneal_schedule": [(0, 0), (9, 0.5), (19, 0.5), (30, 1)]}, "a pause"),
    ],
)
def test_a_control_that_is_invalid_or_would_be_ignored_is_refused(mode, parameters, cause):
    with pytest.raises(bmq.Error, match=cause):
        spins(lone(0.1, 2), device={"mode": mode}, **parameters)


def test_controls_reach_the_simulator_through_the_real_client():
    with LoopbackServer(bmq.SimulatedQPU(size=2)) as server, DWaveSampler(**server.config) as qpu:
        start = {qubit: qubit % 2 * 2 - 1 for qubit in qpu.nodelist}
        reverse = {"anneal_schedule": [(0, 1), (1, 0.98), (2, 1)], "initial_state": start}
        assert qpu.sample_ising(dict.fromkeys(start, 0.1), {}, **reverse).first.sample == start
        with pytest.raises(Exception, match="slope"):
            qpu.sample_ising(dict.fromkeys(start, 0.1), {}, anneal_schedule=[(0, 0), (0.1, 1)]).resolve()


def test_the_longest_anneal_takes_under_ten_times_the_work_of_the_standard_one(monkeypatch):
    work = []
    monkeypatch.setattr(anneal.Clusters, "flip", lambda *arguments: work.append(arguments[4].sum()))
    totals = []
    for microseconds in (20, 2000):
        work.clear()
        spins(
            dimod.generators.uniform(nx.random_regular_graph(15, 100, seed=0), "SPIN", -1, 1, seed=0),
            annealing_time=microseconds,
        )
        totals.append(sum(work))
    assert 2 < totals[1] / totals[0] < 10


def test_control_errors_have_the_published_size_and_most_of_them_stay():
    qpu = bmq.SimulatedQPU(size=4, drift=0)
    empty = dimod.BQM.from_ising(dict.fromkeys(qpu.nodelist, 0), {})
    biases = [qpu.sample(empty, num_reads=5000, answer_mode="raw").record.sample.mean(axis=0) for _ in range(2)]
    assert 0.010 < np.std(np.arctanh(biases)) / 8.93 < 0.014
    assert np.corrcoef(biases)[0, 1] == pytest.approx(0.8, abs=0.06)


def test_one_read_of_a_whole_chip_in_a_thousand_is_wrong():
    qpu = bmq.SimulatedQPU(mode="thermal")
    reads = qpu.sample_ising(dict.fromkeys(qpu.nodelist, 4), {}, num_reads=5000, auto_scale=False, answer_mode="raw")
    assert 0 < (reads.record.sample > 0).any(axis=1).sum() < 15


def test_a_chain_in_the_extended_range_has_a_bias_of_its_own():
    def spread(strength):
        flaws, first = Flaws(ErrorSizes(0, 0, chain_bias=0.01), np.random.default_rng(0)), np.arange(0, 1000, 2)
        felt = flaws.felt(np.arange(1000), Topology(1000, first, first + 1), np.zeros(1000), np.full(500, -strength))
        return felt.stray_fields.std()

    assert (spread(1), spread(2)) == (0, pytest.approx(0.01, rel=0.1))


def test_a_qubit_passes_on_its_field_and_its_couplings():
    flaws, path = Flaws(ErrorSizes(0, 0, susceptibility=-0.02), np.random.default_rng(0)), Topology(3, [0, 1], [1, 2])
    felt = flaws.felt(np.arange(3), path, np.array([0, 2.0, 0]), np.array([0.5, -1.0]))
    assert felt.fields == pytest.approx([-0.02, 2, 0.04])
    assert felt.couplings == pytest.approx([0.5, 0.01, -1])
    # Across a chain the ghost of 0.02 joins the coupler beside it, which is the same while the chain holds.
    assert flaws.felt(np.arange(3), path, np.zeros(3), np.array([0.5, -2.0])).couplings == pytest.approx([0.52, -2])


def test_a_seed_gives_the_same_reads_on_any_number_of_threads():
    bqm = chains(3, 1.5, 0.1)
    with one_thread():
        alone = spins(bqm)
    np.testing.assert_array_equal(spins(bqm), alone)
