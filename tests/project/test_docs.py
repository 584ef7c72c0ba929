"""Run the code in the README and the manual, and the examples."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from processes import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {
    "autoencoder": "ELBO: -",
    "bits_to_spins": "agree",
    "complete_digits": "hidden pixels right",
    "demo": "log-likelihood",
    "encoders": "8-3-8",
    "hardware_or_local": "neal",
    "survey_with_gaps": "right",
}
HAS_TORCH = importlib.util.find_spec("torch") is not None


def run(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs_and_its_links_lead_somewhere(page, server, tmp_path):
    text = page.read_text(encoding="utf-8")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    blocks = re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)
    for _, spec in (block for block in blocks if block[0] == "toml"):
        (tmp_path / "spec.toml").write_text(spec, encoding="utf-8")
    if commands := [
        line for kind, code in blocks if kind == "sh" for line in code.splitlines() if line.startswith("bm-quantum")
    ]:
        run(["sh", "-ec", "\n".join(commands)], tmp_path)
    if code := [code for kind, code in blocks if kind == "python" and (HAS_TORCH or "import torch" not in code)]:
        run([sys.executable, "-c", "\n".join(code)], tmp_path)
    assert [link for link in re.findall(r"\]\(([^)#:]+)[)#]", text) if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem)
def test_an_example_runs(example, tmp_path):
    if example.stem == "autoencoder" and not HAS_TORCH:
        pytest.skip("needs the torch extra")
    assert EXAMPLES[example.stem] in run([sys.executable, example], tmp_path)
