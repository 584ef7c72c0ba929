"""Run benchmarks, print their tables, and with --write put them in the docs."""

import argparse
import datetime
import os
import pkgutil
import platform
import re
from pathlib import Path

import llvmlite.binding as llvm

SUITES = {
    "sampling": "sampling:sampling",
    "enumeration": "sampling:enumeration",
    "training": "training:training",
    "ais": "training:ais",
    "latency": "latency:latency",
    "features": "features:features",
    "zephyr": "waits:zephyr",
    "growth": "waits:growth",
    "worth": "worth:worth",
    "in-flight": "loopback:in_flight",
    "wide": "learning:wide",
    "scale": "scale:scale",
    "real-jobs": "simulator:real_jobs",
    "simulator-speed": "simulator:speed",
    "hardware": "hardware:hardware",
    "freeze-out": "hardware:freeze_out",
    "recorded-reads": "hardware:recorded_reads",
    "learning": "learning:learning",
    "long-run": "learning:long_run",
    "structures": "learning:structures",
    "robustness": "learning:robustness",
    "encoders": "learning:encoders",
    "retina": "learning:retina",
    "clusters": "hard_cases:clusters",
    "zeros-and-ones": "hard_cases:zeros_and_ones",
    "loopback": "loopback:loopback",
    "digits": "hard_cases:digits",
    "random-problems": "random_problems:random_problems",
    "partition": "learning:partition",
    "hard-models": "inference:hard_models",
    "mode-weights": "inference:mode_weights",
    "survey": "categories:survey",
    "vote": "categories:vote",
    "one-hot": "categories:one_hot",
    "codings": "categories:codings",
    "prediction": "prediction:prediction",
    "qpu-minute": "prediction:qpu_minute",
    "prior": "prediction:prior",
    "elimination": "sampling:elimination",
    "coverage": "network:coverage",
    "large-coverage": "network:large_coverage",
    "sparse": "network:sparse",
    "coniii": "inverse_ising:coniii",
}
DOCS = Path(__file__).parents[1] / "docs"


def machine() -> str:
    features = llvm.get_host_cpu_features()
    vectors = "AVX-512" if features.get("avx512f") else "AVX2" if features.get("avx2") else platform.machine()
    threads = int(os.environ.get("NUMBA_NUM_THREADS", os.cpu_count()))
    return f"{threads} core{'s' * (threads > 1)} of {llvm.get_host_cpu_name()} with {vectors}, {datetime.date.today()}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"by default all of: {', '.join(SUITES)}")
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data that the docs describe")
    parser.add_argument("--write", action="store_true", help="replace the tables in the docs")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()!r}")
    for name in [name for name in os.environ if name.startswith("OPENBLAS_")]:
        del os.environ[name]  # before NumPy loads, so that the peers have as many cores as we do
    if "NUMBA_NUM_THREADS" in os.environ:
        os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = os.environ["NUMBA_NUM_THREADS"]
    for suite in options.suites or SUITES:
        lines: list[str] = []
        for row in pkgutil.resolve_name(f"benchmarks.{SUITES[suite]}")(options.data.resolve()):
            cells = [row.values()] if lines else [row, ["---"] * len(row), row.values()]
            lines += (new := [f"| {' | '.join(line)} |" for line in cells])
            print(*new, sep="\n", flush=True)
        print(footer := f"\nSuite `{suite}`, on {machine()}.\n", flush=True)
        if options.write and lines:
            page = DOCS / ("simulator.md" if suite == "real-jobs" else "benchmarks.md")
            start, text = f"<!-- {suite} -->\n", page.read_text(encoding="utf-8")
            old = re.search(f"{start}.*?(?=<!-- end -->)", text, re.DOTALL)[0]
            page.write_text(text.replace(old, start + "\n".join([*lines, footer])), encoding="utf-8")


if __name__ == "__main__":
    main()
