"""Ten times the input is at most about ten times the work. Calls and bytes are counted, as times vary."""

import json
import subprocess
import sys

import pytest
from raw import ARCH

from benchmarks import generated

pytestmark = pytest.mark.usefixtures("lean_headers")

COUNTED_REPORT = """
import itertools, json, sys, threading, tracemalloc
import cuda_lsp.cli.report
from cuda_lsp.cli.main import main

calls = itertools.count()
count = lambda frame, *_: "cuda_lsp" in frame.f_code.co_filename and next(calls)
tracemalloc.start()
threading.setprofile(count)
sys.setprofile(count)
status = main()
print(json.dumps([status, next(calls), tracemalloc.get_traced_memory()[1]]), file=sys.stderr)
"""


def work_of(project):
    options = ["--arch", ARCH, "--set", "jobs=1", "--set", "cacheSizeMb=0"]
    command = [sys.executable, "-P", "-c", COUNTED_REPORT, "report", "--json", "a.cu", *options]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True, check=True)
    status, calls, memory = json.loads(done.stderr)
    assert status == 0
    return calls, memory


def assert_linear(least, usual, tenfold):
    (base, _), (calls, memory), (more_calls, more_memory) = least, usual, tenfold
    assert more_calls - base < 11 * (calls - base)
    assert more_memory < 10 * memory


@pytest.mark.long
def test_kernels_instances_and_lines(project, put):
    def work(count):
        put(
            "a.cu", "".join(make(count) for make in (generated.kernels, generated.instances, generated.lines))
        )
        return work_of(project)

    assert_linear(work(1), work(6), work(51))


@pytest.mark.long
def test_database_entries(project, put):
    put("a.cu", generated.kernels(1))

    def work(count):
        put("compile_commands.json", generated.database(project, count))
        return work_of(project)

    assert_linear(work(1), work(501), work(5001))
