"""Training with several batches on their way."""

import itertools
import threading
from concurrent.futures import Future

import dimod
import numpy as np
import oracle
import pytest
from dwave.system import DWaveSampler

import bm_quantum as bmq
from bm_quantum import BoltzmannMachine as Machine
from bm_quantum.hardware.ledger import read_ledger, spent_in
from bm_quantum.testing import LoopbackServer

DATA = oracle.draws(oracle.glass(5), 2000)
SHAPE = Machine.restricted(5, 2)
RUN = {"steps": 200, "submissions": 12, "seed": 0}


def small_qpu():
    return bmq.SimulatedQPU(size=2, mode="thermal", beta=6)


def count_pending(server):
    return sum(status["status"] == "PENDING" for status in list(server.statuses.values()))


class Shuffling(bmq.SimulatedQPU):
    """Each answer arrives after a delay of its own, so that later jobs overtake earlier ones."""

    def __init__(self, delays):
        super().__init__(size=2, mode="thermal", beta=6)
        self.delays, self.numbers, self.arrivals = itertools.cycle(delays), itertools.count(), []

    def sample(self, bqm, **parameters):
        answer, future, number = super().sample(bqm, **parameters), Future(), next(self.numbers)

        def arrive():
            self.arrivals.append(number)
            future.set_result(answer)

        threading.Timer(next(self.delays), arrive).start()
        return dimod.SampleSet.from_future(future)


def test_six_jobs_wait_in_the_queue_while_training_goes_on(server):
    steps_seen, seen_at_release, has_ended = [0], [], threading.Event()

    def release_when_full():
        while count_pending(server) < 6 and not has_ended.wait(0.01):
            pass
        seen_at_release.append(steps_seen[-1])
        server.release()

    server.fail_next(None, None, *["stuck"] * 6)
    threading.Thread(target=release_when_full, daemon=True).start()
    try:
        annealer = bmq.Annealer(timeout=30)
        result = bmq.fit(SHAPE, DATA, annealer, callback=lambda _, record: steps_seen.append(record["step"]), **RUN)
    finally:
        has_ended.set()
    assert seen_at_release[0] >= 30
    assert (result.info["submissions"], len(server.problems)) == (12, 13)
    assert result.info["qpu_seconds"] == pytest.approx(server.billed)


def test_the_order_of_arrival_changes_nothing():
    shuffling = Shuffling([0.0, 0.0, 0.9, 0.3, 0.0, 0.0, 0.1])
    prompt, late = (bmq.fit(SHAPE, DATA, bmq.Annealer(qpu), **RUN) for qpu in (small_qpu(), shuffling))
    assert shuffling.arrivals != sorted(shuffling.arrivals)
    np.testing.assert_array_equal(prompt.model.parameters, late.model.parameters)
    assert prompt.history == late.history
    other_reads = bmq.fit(SHAPE, DATA, bmq.Annealer(bmq.SimulatedQPU(size=2, mode="thermal", beta=6, seed=1)), **RUN)
    assert not np.array_equal(prompt.model.parameters, other_reads.model.parameters)


def test_the_speed_of_the_service_changes_nothing():
    def trained(**delays):
        with LoopbackServer(small_qpu(), **delays) as server, DWaveSampler(**server.config) as qpu:
            return bmq.fit(SHAPE, DATA, bmq.Annealer(qpu), **RUN).model.parameters

    np.testing.assert_array_equal(trained(), trained(queue_seconds=0.2, answer_seconds=0.05))


@pytest.mark.parametrize("budget", [0.3, 0.42, 0.55])
def test_bills_that_rise_while_jobs_are_on_their_way_stay_within_the_budget(server, budget):
    def raise_prices(*_):
        server.overbilling = 1.8

    result = bmq.fit(SHAPE, DATA, "qpu", budget=budget, callback=raise_prices, **RUN | {"submissions": 40})
    assert 0.7 * budget < server.billed <= budget
    assert result.info["qpu_seconds"] == pytest.approx(server.billed)


def test_a_run_that_stops_early_leaves_nothing_in_the_queue(server, tmp_path):
    server.fail_next(None, None, "stuck", "stuck")
    result = bmq.fit(SHAPE, DATA, "qpu", folder=tmp_path, callback=lambda *_: count_pending(server) == 2, **RUN)
    statuses = [entry.status for entry in read_ledger(tmp_path / "ledger.jsonl").values()]
    assert statuses == ["billed", "billed", "cancelled", "cancelled"]
    assert count_pending(server) == 0
    assert result.info["qpu_seconds"] == pytest.approx(server.billed)
    assert len(bmq.load_reads(tmp_path)) == 1


def test_a_resumed_run_uses_the_reads_that_were_on_their_way(server, tmp_path):
    def interrupt(_, record):
        if record["step"] >= 60:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bmq.fit(SHAPE, DATA, "qpu", folder=tmp_path, callback=interrupt, **RUN)
    assert len(server.problems) >= 8
    result = bmq.fit(SHAPE, DATA, "qpu", folder=tmp_path, resume=True, **RUN)
    assert (result.info["submissions"], len(server.problems)) == (12, 13)
    assert spent_in(tmp_path) == pytest.approx(server.billed)


def test_a_run_too_short_to_order_ahead_takes_in_every_batch():
    for steps in (4, 7, 12):
        annealer = bmq.Annealer(small_qpu())
        start = bmq.fit(SHAPE, DATA, steps=50, seed=0).model
        result = bmq.fit(start, DATA, annealer, steps=steps, submissions=4, seed=0, carry=True)
        assert result.info["submissions"] == 4
        assert result.info["qpu_seconds"] == pytest.approx(annealer.qpu.billed)


def test_training_by_reverse_anneals_gives_every_job_its_starts(tmp_path):
    reverse = {"initial_states": np.ones((1, 7)), "anneal_schedule": [(0, 1), (5, 0.5), (10, 1)]}
    annealer = bmq.Annealer(bmq.SimulatedQPU(size=2))
    bmq.fit(SHAPE, DATA, annealer, sampler_options=reverse, folder=tmp_path, **RUN | {"submissions": 4})
    assert [job.info["initial_states"][0] for job in bmq.load_reads(tmp_path)] == [[1] * 7] * 4
