import resource
import signal

import numpy as np
import oracle
import pytest
from processes import python, start, wait_until

import bm_quantum as bmq
from bm_quantum import BoltzmannMachine as Machine
from bm_quantum.cli import main
from bm_quantum.folders import locked
from bm_quantum.learning import session
from bm_quantum.samplers.local import Capabilities

DATA = oracle.draws(oracle.two_modes(12), 300)


class Refining(bmq.ExactSampler):
    """Gives batches that seed chains, as an annealer does, but from the run's own seed."""

    capabilities = Capabilities(is_refined=True)


def saved(folder):
    return Machine.load(folder / "model.npz").parameters


@pytest.mark.parametrize(
    ("shape", "data", "options"),
    [
        (Machine.restricted(12, 3), DATA, {"search": True}),
        (Machine.restricted(60, 24), oracle.clusters(60, 4, 300)[1], {"steps": 500, "reach": 30}),
        (Machine.fully_connected(12), oracle.with_gaps(DATA, 0.2), {}),
        (Machine.deep(12, 6, 4), oracle.with_gaps(DATA, 0.2), {"steps": 600}),
        (Machine.restricted(12, 9), DATA, {"steps": 600, "sampler": "tempering", "validation": DATA[:50]}),
        (Machine.fully_connected(12), DATA, {"steps": 100, "sampler": "neal"}),
        (Machine.fully_connected(12), DATA[:40], {"steps": 100, "sampler": "rotor", "num_chains": 64}),
        (Machine.restricted(12, 4), DATA, {"steps": 200, "sampler": Refining()}),
    ],
    ids=["searching", "bridged", "converging", "gaps", "tempering", "neal", "reused reads", "seeded chains"],
)
def test_resuming_gives_exactly_the_undisturbed_model(shape, data, options, tmp_path, monkeypatch):
    expected, calls = bmq.fit(shape, data, seed=0, **options), iter(range(1, 1000))
    monkeypatch.setattr(session.Session, "save_if_due", lambda self, state: state.loop.step % 7 or self.save(state))

    def interrupt(*_):
        if next(calls) in (15, 40):
            raise KeyboardInterrupt

    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            bmq.fit(shape, data, seed=0, folder=tmp_path, resume=True, callback=interrupt, **options)
    resumed = bmq.fit(shape, data, seed=0, folder=tmp_path, resume=True, callback=interrupt, **options)
    assert next(calls) < len(expected.history) + 15
    np.testing.assert_array_equal(saved(tmp_path), expected.model.parameters)
    assert resumed.history == expected.history


def test_real_kills_and_a_full_disk(tmp_path):
    np.save(tmp_path / "data.npy", DATA)
    train = [
        "train",
        tmp_path / "data.npy",
        "--hidden",
        16,
        "--steps",
        14_000,
        "--seed",
        5,
        "--quiet",
        "--resume",
        "--out",
    ]
    checkpoint = tmp_path / "run" / "checkpoint.npz"
    assert main([*map(str, train), str(tmp_path / "calm")]) == 0

    def stamp():
        return checkpoint.exists() and checkpoint.stat().st_mtime_ns

    for blow in (signal.SIGKILL, signal.SIGINT):
        process = start(*train, tmp_path / "run")
        for _ in range(2):
            before = stamp()
            wait_until(lambda before=before: stamp() != before, process)
        process.send_signal(blow)
        assert "Traceback" not in process.communicate()[1]
        assert process.returncode != 0
    cramped = start(
        *train, tmp_path / "run", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
    )
    assert "Cannot write" in cramped.communicate()[1]
    assert main([*map(str, train), str(tmp_path / "run")]) == 0
    np.testing.assert_array_equal(saved(tmp_path / "run"), saved(tmp_path / "calm"))


def test_a_kill_halfway_through_a_write_leaves_the_old_file(tmp_path):
    oracle.glass(3).save(tmp_path / "model.npz")
    code = """
import os, sys
from bm_quantum.storage import atomic_write
with atomic_write(sys.argv[1]) as file:
    file.write(b"half"), file.flush(), os._exit(0)
"""
    python(code, tmp_path / "model.npz")
    np.testing.assert_array_equal(saved(tmp_path), oracle.glass(3).parameters)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"resume": False}, "already holds a run"),
        ({"data": DATA[1:]}, "other data"),
        ({"steps": 11}, "steps = 10, not 11"),
        ({"seed": 1}, "seed = 0, not 1"),
        ({"sampler": "exact"}, "sampler = 'gibbs'"),
        ({"model": Machine.restricted(12, 2)}, "hidden = 0, not 2"),
    ],
)
def test_a_run_is_neither_replaced_nor_changed_unasked(change, cause, tmp_path):
    run = {
        "model": Machine.fully_connected(12),
        "data": DATA,
        "steps": 10,
        "seed": 0,
        "folder": tmp_path,
        "resume": True,
    }
    first = bmq.fit(**run)
    with pytest.raises(bmq.Error, match=cause):
        bmq.fit(**run | change)
    np.testing.assert_array_equal(saved(tmp_path), first.model.parameters)
    assert bmq.fit(**run | change | {"resume": False, "overwrite": True}).history


def test_two_processes_cannot_share_a_folder(tmp_path):
    np.save(tmp_path / "data.npy", DATA)
    with locked(tmp_path / "run"):
        assert "Another process" in start("train", tmp_path / "data.npy", "--out", tmp_path / "run").communicate()[1]
