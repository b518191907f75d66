"""Open files are drawn in threads, and several can show one kernel."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from raw import FIXTURES, NVCC

from cuda_lsp.analysis.machine_code import per_function
from cuda_lsp.binaries.cubin import CubinFile


def test_the_analyses_of_one_function_take_turns():
    events = []

    def analyse(function):
        events.append("begin")
        time.sleep(0.01)
        events.append("end")

    analyses = [per_function(1)(analyse), per_function(1)(lambda function: analyse(function))]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda each: each(SimpleNamespace(key="k", code=None)), analyses * 2))
    assert events == ["begin", "end"] * 2


def test_threads_read_one_cubin_alike(lean_headers, tmp_path, request):
    path = tmp_path / "k.cubin"
    subprocess.run([NVCC, "-cubin", FIXTURES / "spill_or_array.cu", "-o", path], check=True)

    def read(cubin):
        return [(cubin.checksum(each), cubin.constants(each)) for each in cubin.functions * 20]

    usual, expected = sys.getswitchinterval(), read(CubinFile(path))
    request.addfinalizer(lambda: sys.setswitchinterval(usual))
    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(4) as pool:
        for cubin in map(CubinFile, [path] * 10):
            assert list(pool.map(read, [cubin] * 4)) == [expected] * 4
