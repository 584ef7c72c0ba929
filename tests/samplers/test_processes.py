import multiprocessing
import os
import platform
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracle
import pytest
from processes import ROOT, python

import bm_quantum as bmq

FINGERPRINT = """
import hashlib, numpy as np, bm_quantum as bmq
model = bmq.BoltzmannMachine.restricted([f"v{i}" for i in range(90)], 40)
data = np.random.default_rng(0).integers(2, size=(600, 90))
model = bmq.fit(model, data, steps=20, seed=1, num_chains=1024).model
reads = [bmq.sample(model, name, num_reads=700, num_sweeps=20, seed=2).record.sample for name in ("gibbs", "tempering")]
print(hashlib.sha256(model.parameters.tobytes() + np.concatenate(reads).tobytes()).hexdigest())
"""


def test_a_seed_means_the_same_in_any_process_on_any_threads():
    outputs = {python(FINGERPRINT, env=os.environ | {"NUMBA_NUM_THREADS": n, "PYTHONHASHSEED": n}) for n in "123"}
    assert len(outputs) == 1


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 CPUs")
@pytest.mark.parametrize(("cpu", "features"), [("x86-64", ""), ("haswell", "+avx2,+fma")])
def test_the_kernel_on_a_cpu_without_avx512(cpu, features, tmp_path):
    code = """
import oracle, bm_quantum as bmq
model = oracle.glass(6)
samples = bmq.sample(model, num_reads=100_000, num_sweeps=100, seed=0)
print(oracle.is_boltzmann(model, samples), oracle.is_boltzmann(model, samples, 1.1))
"""
    settings = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    assert python(code, env=os.environ | settings, cwd=ROOT / "tests").split() == ["True", "False"]


def test_threads_and_workers_agree_with_a_plain_call():
    model, options = oracle.glass(40), {"num_reads": 1000, "num_sweeps": 50, "seed": 3}
    expected = bmq.sample(model, **options).record.sample
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda _: bmq.sample(model, **options), range(8)))
    for method in {"fork", "spawn"} & set(multiprocessing.get_all_start_methods()):
        with multiprocessing.get_context(method).Pool(1) as pool:
            results.append(pool.apply_async(bmq.sample, (model,), options).get(300))
    for result in results:
        np.testing.assert_array_equal(result.record.sample, expected)


def test_ctrl_c_stops_a_kernel_that_would_run_for_days():
    code = """
import bm_quantum as bmq
model = bmq.BoltzmannMachine.fully_connected(300)
bmq.sample(model, num_sweeps=1)
print(flush=True)
bmq.sample(model, num_sweeps=10**9)
"""
    with subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            process.stdout.readline()
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
