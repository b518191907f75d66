import argparse
import io
import json
import re
import subprocess

import pytest

from cuda_lsp.cli import explain, occupancy
from cuda_lsp.cli.output import print_table, printable
from cuda_lsp.model.errors import UserError

LOG = """\
1>ptxas info    : Compiling entry function '__cuda_dummy_entry__' for 'sm_20'
1>ptxas info    : Used 2 registers, 32 bytes cmem[0]
1>ptxas info    : Compiling entry function '_Z4tileIfEvPT_' for 'sm_20'
1>ptxas info    : Function properties for _Z4tileIfEvPT_
1>      1320 bytes stack frame, 8 bytes spill stores, 12 bytes spill loads
1>ptxas info    : Used 46 registers, 400 bytes smem, 176 bytes cmem[0]
"""


@pytest.fixture
def run(capsys, monkeypatch):
    def run_(command, *arguments, stdin=b""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        parser = argparse.ArgumentParser()
        command.configure(parser)
        assert command.run(parser.parse_args(arguments)) == 0
        return capsys.readouterr().out

    return run_


def test_explain_json(run, tmp_path):
    path = tmp_path / "build.log"
    path.write_bytes(b"\xef\xbb\xbf" + LOG.replace("\n", "\r\n").encode() + b"caf\xe9")
    kernel = json.loads(run(explain, str(path), "--json"))["kernels"][1]
    expected = {
        "mangled": "_Z4tileIfEvPT_",
        "name": "tile<float>",
        "arch": "sm_20",
        "registers": 46,
        "stack": 1320,
    }
    expected |= {"spill_stores": 8, "spill_loads": 12, "smem": 400, "barriers": None}
    assert expected.items() <= kernel.items()


def test_explain_text(run):
    text = run(explain, stdin=LOG.encode())
    assert "tile<float> sm_20 46 48 1,320 B 8 B 12 B 400 B 176 B" in " ".join(text.split())
    assert text.count("Registers:") == 1
    assert "can be ignored" in text


def test_explain_gives_advice(run, raw_nvcc):
    text = run(explain, stdin=raw_nvcc("advisory.cu", "sm_90a")[0].encode())
    assert "advisory in pipeline: wgmma is serialized" in text
    assert "_Z" not in text


@pytest.mark.parametrize("text", [b"", b"make: Nothing to be done", b"ptxas info : 0 bytes gmem", b"\xff\0"])
def test_explain_without_figures(run, text):
    with pytest.raises(UserError, match="no ptxas figures"):
        run(explain, stdin=text)


def test_explain_missing_file(run, tmp_path):
    with pytest.raises(UserError, match="Cannot read"):
        run(explain, str(tmp_path / "absent.log"))


def test_occupancy(run):
    arguments = ["--arch", "sm_90a", "--registers", "72", "--block"]
    assert "37.5%" in run(occupancy, *arguments, "256")
    assert json.loads(run(occupancy, *arguments, "256", "--json"))["blocks_per_sm"] == 3
    assert json.loads(run(occupancy, *arguments, "1024", "--json"))["blocks_per_sm"] == 0
    assert "Cannot launch" in run(occupancy, *arguments, "1024")
    with pytest.raises(SystemExit):
        run(occupancy, *arguments, "-1")
    with pytest.raises(UserError, match="sm_121"):
        run(occupancy, "--arch", "sm_35", "--registers", "8", "--block", "32")


def test_printable():
    assert printable("é\x1b[2J\r\x9b\u202e\udc80") == r"é\x1b[2J\r\x9b\u202e\udc80"


@pytest.mark.parametrize("terminal", [False, True])
def test_table_cuts_nothing_and_reads_no_markup(capsys, monkeypatch, terminal):
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setattr("sys.stdout.isatty", lambda: terminal)
    print_table(
        ["Name", "Spill stores", "Arch"], [["[red]:smile:" + "z" * 200, "123,456,789 B", "sm_90a"]], "[/b]"
    )
    text = capsys.readouterr().out
    assert all(part in text for part in ("[red]:smile:", "123,456,789 B", "sm_90a", "[/b]"))
    assert (text.count("z"), "z" * 200 in text) == (200, not terminal)


def test_explain_gives_no_kernel_the_figures_of_another(cli, put, raw_nvcc):
    logs = [
        raw_nvcc(name, "sm_90")[0] for name in ("hidden_costs.cu", "debug_or_release.cu", "smem_spill.cu")
    ]
    first, second = (re.findall(r"ptxas.*\n(?: +.*\n)?", log) for log in logs[:2])
    mixed = "".join(record for pair in zip(first, second, strict=True) for record in pair)
    assert "Parallel jobs" in cli("explain", put("log", mixed), status=2).stderr
    found = json.loads(cli("explain", "--json", put("log", mixed + logs[2])).stdout)
    assert [each["name"] for each in found["kernels"]] == ["capped"]
    assert "product" in found["notes"][0]


def test_explain_reads_the_log_of_nvlink(cli, put, raw_nvcc, wheel_toolkit, project):
    cubin = put("unit.cubin", raw_nvcc("debug_or_release.cu", "sm_90", "-rdc=true")[1].read_bytes())
    command = [wheel_toolkit / "bin/nvlink", "-v", "-arch=sm_90", cubin, "-o", project / "linked.cubin"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    (kernel,) = json.loads(cli("explain", "--json", put("log", log)).stdout)["kernels"]
    registers = int(re.search(r"used (\d+) registers", log)[1])
    assert (kernel["name"], kernel["registers"], kernel["spill_stores"]) == ("product", registers, None)
