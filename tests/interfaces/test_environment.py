"""The package under settings of the user's machine."""

import os
import shutil
import subprocess

import pytest
from processes import COMMAND, ROOT, python

import bm_quantum as bmq


def run(*arguments, **variables):
    return subprocess.run([*COMMAND, *map(str, arguments)], env=os.environ | variables, capture_output=True)


@pytest.fixture
def model(tmp_path):
    bmq.BoltzmannMachine([0, 0], {("雨", "café"): 1}, labels=["雨", "café"]).save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def test_output_loses_nothing_to_a_code_page(model, tmp_path):
    assert b"--hidden" in run("train", "--help", PYTHONIOENCODING="cp1252").stdout
    table = run("sample", model, "--seed", 0, PYTHONIOENCODING="cp1252").stdout
    assert table.decode().splitlines()[0] == "雨,café"
    (tmp_path / "samples.csv").write_bytes(table)
    assert "β" in run("audit", model, tmp_path / "samples.csv", PYTHONIOENCODING="cp1252").stdout.decode()


def test_without_the_compiler_there_is_a_short_message(model):
    done = run("sample", model, "--quiet", NUMBA_DISABLE_JIT="1")
    assert (done.returncode, done.stderr.count(b"\n")) == (1, 1)
    assert b"NUMBA_DISABLE_JIT" in done.stderr


def test_a_cached_kernel_notices_an_edit_to_another_file(tmp_path):
    shutil.copytree(ROOT / "bm_quantum", tmp_path / "bm_quantum", ignore=shutil.ignore_patterns("__pycache__"))
    kernels = tmp_path / "bm_quantum" / "kernels"
    imports = "from bm_quantum.kernels.runtime import inlined, kernel\n"
    (kernels / "outer.py").write_text(f"{imports}from .inner import inner\n@kernel\ndef outer(): return inner()")
    code = "from bm_quantum.kernels.outer import outer; print(outer(), len(outer.stats.cache_hits))"
    answers_and_hits = []
    for answer in (1, 1, 20):
        (kernels / "inner.py").write_text(f"{imports}@inlined\ndef inner(): return {answer}")
        answers_and_hits.append(python(code, cwd=tmp_path).strip())
    assert answers_and_hits == ["1 0", "1 1", "20 0"]
