import json
import re
import signal

import distributed
import oracle
import pandas as pd
import pytest
from processes import ROOT, start, wait_until

import bm_quantum as bmq
from bm_quantum.reports.columns import Interval

MODELS = '[[models]]\nfamily = "spin-glass"\nsize = [4, 6]\n'
LOCAL = f'seeds = 2\nsamplers = ["gibbs", "exact", "rotor"]\n{MODELS}[grid]\nreads = 200\nsweeps = [5, 50]\n'


@pytest.fixture
def run(tmp_path):
    def run_spec(text, out="out", **options):
        (tmp_path / "spec.toml").write_text(text)
        return bmq.run_experiment(tmp_path / "spec.toml", tmp_path / out, **options)

    return run_spec


@pytest.fixture
def scheduler():
    quiet = {"dashboard_address": None, "worker_dashboard_address": None, "host": "127.0.0.1"}
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, scheduler_kwargs={"allowed_failures": 1}, **quiet
    ) as cluster:
        yield cluster.scheduler_address


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.drop(columns="wall_seconds"), second.drop(columns="wall_seconds"))


def test_results_are_tidy_and_the_same_however_they_are_spread(run, tmp_path, scheduler):
    results = run(LOCAL)
    assert results.groupby("sampler").size().to_dict() == {"exact": 4, "gibbs": 8, "rotor": 8}
    assert results[results.sampler == "exact"].passed.all()
    assert list(pd.read_csv(tmp_path / "out" / "results.csv")) == list(results)
    assert (results.attrs["seeds"], results.attrs["versions"]["bm_quantum"]) == ([0, 1], bmq.__version__)
    assert_same(results, run(LOCAL, "one", workers=1))
    assert_same(results, run(LOCAL, "cluster", scheduler=scheduler))


def test_a_killed_experiment_resumes_without_repeats(run, tmp_path):
    spec, journal = LOCAL.replace("seeds = 2", "seeds = 12"), tmp_path / "killed" / "results.jsonl"
    expected = run(spec)
    process = start("experiment", tmp_path / "spec.toml", "--out", tmp_path / "killed", "--quiet")
    wait_until(lambda: journal.exists() and journal.read_text().count("\n") > 3, process)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    assert len(bmq.load_results(journal.parent)) < len(expected)
    assert_same(expected, run(spec, "killed"))
    assert journal.read_text().count("\n") == len(expected) + 1
    with pytest.raises(bmq.InputError, match="other trials"):
        run(LOCAL, "killed")


@pytest.mark.parametrize("on_a_cluster", [False, True])
def test_a_failed_trial_or_a_lost_worker_costs_only_itself(run, tmp_path, on_a_cluster, request):
    scheduler = request.getfixturevalue("scheduler") if on_a_cluster else None
    samplers = 'seeds = 1\nsamplers = ["unreliable:Crashing", "gibbs", "unreliable.Failing"]\n'
    results = run(f'title = "<script>"\n{samplers}{MODELS}', scheduler=scheduler)
    assert results.status.tolist() == ["failed", "done", "failed"] * 2
    assert "lost" in results.error[0]
    assert "<script>" not in (tmp_path / "out" / "report.html").read_text()


def test_refined_reads_get_a_control(run, tmp_path):
    oracle.two_modes(8, 0.15, -0.6).save(tmp_path / "modes.npz")
    samplers = '[[samplers]]\nname = "simulated-qpu"\narguments = { size = 3, mode = "thermal" }\n'
    samplers += "grid = { refine_sweeps = [0, 4] }\n"
    results = run(f'seeds = 2\nmodels = ["modes.npz"]\n{samplers}')
    errors = results[results.refine_sweeps == 4].groupby("sampler").moment_error.mean()
    assert errors["random starts"] > 5 * errors["simulated-qpu"]
    assert "is simulated" in (tmp_path / "out" / "report.html").read_text()


def test_training_trials(run, tmp_path):
    pd.DataFrame(oracle.draws(oracle.two_modes(5), 400), columns=list("abcde")).to_csv(tmp_path / "a.csv")
    results = run('seeds = 1\nsamplers = ["gibbs"]\n[[data]]\nfile = "a.csv"\ntest = "a.csv"\n[grid]\nsteps = [2, 300]')
    assert results.log_likelihood[1] > results.log_likelihood[0] + 0.3


PAPER = """seeds = 2
[[data]]
file = "a.csv"
test = "a.csv"
targets = ["e"]
structure = "native"
hidden = 12
[[data]]
file = "a.csv"
label = "layers"
hidden = [[3, 2]]
[[samplers]]
name = "simulated-qpu"
arguments = { size = 2, mode = "thermal", beta = 6 }
grid = { fixed_beta = 6, anneal_schedule = [[0, 0], [8, 0.4], [28, 0.4], [40, 1]], submissions = [4, 8] }
[grid]
steps = 150
learning_rate = 0.05
l2 = 0
"""


def test_a_paper_has_matched_controls_saved_models_and_figures(run, tmp_path):
    frame = pd.DataFrame(oracle.draws(oracle.two_modes(5, coupling=-0.6), 400), columns=list("abcde"))
    frame.to_csv(tmp_path / "a.csv")
    results, out = run(PAPER), tmp_path / "out"
    assert set(results.status) == {"done"}
    real, control = (results[results.sampler == name] for name in ("simulated-qpu", "random starts"))
    for name in ("problem", "batches", "steps_taken"):
        assert real[name].tolist() == control[name].tolist()
    assert real.qpu_seconds_spent.tolist() == control.qpu_seconds_matched.tolist()
    assert control.qpu_seconds_spent.isna().all()
    assert set(real.batches) == {4, 8}
    assert set(real.device_beta) == {6}

    first, deep = real.iloc[0], real.iloc[2]
    model = bmq.read_model(out / first.model)
    assert model.placement
    assert bmq.accuracy(model, frame, seed=0).value == first.accuracy > 0.9
    assert bmq.read_model(out / deep.model).graph.hidden_units_are_linked
    assert bmq.load_reads(out / "paid" / "000000")[0].info["parameters"]["anneal_schedule"][2] == [28, 0.4]
    assert (out / "figures" / "against_qpu_time.pdf").read_bytes().startswith(b"%PDF")
    names = {f"against_{cost}.{kind}" for cost in ("qpu_time", "wall_seconds") for kind in ("pdf", "svg")}
    assert {path.name for path in (out / "figures").iterdir()} == names


def test_intervals_stay_among_the_values():
    assert Interval.over_seeds(pd.Series([-20.0, -10.0])) == (-15, -20, -10)
    _, low, high = Interval.over_seeds(pd.Series([0.0, 1.0] * 50))
    assert (low, high) == pytest.approx((0.4003, 0.5997), abs=1e-4)


def test_one_budget_and_no_paid_trial_twice(run, server, tmp_path):
    spec = f'seeds = 3\nbudget = 0.35\nsamplers = ["qpu"]\n{MODELS}[grid]\nrefine_sweeps = 0'
    results = run(spec)
    assert {"done", "failed"} == set(results.status)
    assert results.qpu_seconds_spent.sum() == pytest.approx(billed := server.qpu.billed)
    assert billed <= 0.35

    # As if killed between paying for the first trial and recording it.
    journal = tmp_path / "out" / "results.jsonl"
    journal.write_text(
        "".join(line for line in journal.read_text().splitlines(True) if json.loads(line).get("trial") != 0)
    )
    assert "--retry pays again" in run(spec.replace("0.35", "9")).error[0]
    assert server.qpu.billed == billed
    assert set(run(spec.replace("0.35", "9"), retry=True).status) == {"done"}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("seeds", "seed", "'seed' is not a key.*Did you mean 'seeds'"),
        ("sweeps", "sweps", "Did you mean 'sweeps'"),
        ("size", "sise", "Did you mean 'size'"),
        ('"gibbs"', '"gibs"', "Did you mean 'gibbs'"),
        ('"gibbs"', '"no.such:Sampler"', "cannot be built"),
        ('"gibbs"', '{ name = "gibbs", options = { bta = 2 } }', "Did you mean 'beta'"),
        ('"gibbs"', '{ name = "simulated-qpu", arguments = { sise = 2 } }', "sise"),
        ('"gibbs"', '"exact"', "Two samplers"),
        ("sweeps", "chain_strength", "applies to none"),
        ("200", "-3", "reads"),
        ("seeds = 2", "seeds = 99999", "limit"),
        ("[grid]", "[grid", "line 6"),
    ],
)
def test_a_spec_is_checked_before_anything_runs(run, old, new, cause, tmp_path):
    with pytest.raises(bmq.InputError, match=cause):
        run(LOCAL.replace(old, new))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("spec", sorted((ROOT / "examples" / "experiments").glob("*.toml")), ids=lambda path: path.stem)
def test_the_example_specs_on_one_seed(run, spec):
    text = re.sub(r"seeds = \d", "seeds = 1", spec.read_text())
    assert set(run(text.replace("steps = 1000", "steps = 40").replace("[4, 12, 36]", "4")).status) == {"done"}
