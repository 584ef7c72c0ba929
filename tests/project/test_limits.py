import gzip
import sys
import zipfile

import numpy as np
import openpyxl
import pytest
from processes import python

REFUSALS = """
import resource, sys, numpy as np, bm_quantum as bmq
Machine, small = bmq.BoltzmannMachine, bmq.BoltzmannMachine(np.zeros(100), 1 - np.eye(100))
bmq.sample(small, num_sweeps=1), bmq.read_data, bmq.log_partition, bmq.fit
with open("/proc/self/statm") as status:
    in_use = int(status.read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**29,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
for attempt in [
    lambda: Machine.fully_connected(10**6),
    lambda: Machine.restricted(10**5, 10**5),
    lambda: Machine.restricted(range(10**12), 1),
    lambda: bmq.sample(small, num_reads=10**8),
    lambda: bmq.sample(small, "exact"),
    lambda: bmq.log_partition(small, method="exact"),
    lambda: bmq.fit(small, np.eye(100), num_chains=10**8),
    lambda: bmq.fit(small, np.broadcast_to(np.int8(0), (10**8, 100))),
    lambda: bmq.read_data("bomb.csv.gz"),
    lambda: bmq.read_data("claims.npy"),
    lambda: bmq.read_data("corners.xlsx"),
    lambda: Machine.load("bomb.npz"),
]:
    try:
        print("accepted", attempt())
    except bmq.Error:
        print("refused")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_requests_past_the_limits_are_refused_under_a_cap_on_memory_and_time(tmp_path):
    (tmp_path / "bomb.csv.gz").write_bytes(gzip.compress(b"0,1\n" * 2**22) * 130)
    with (tmp_path / "claims.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)})
    with zipfile.ZipFile(tmp_path / "bomb.npz", "w") as archive:
        archive.writestr("header.npy", b"")
        archive.infolist()[0].file_size = 4 * 10**9
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "corners.xlsx")
    assert python(REFUSALS, cwd=tmp_path).split() == ["refused"] * 12
