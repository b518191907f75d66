"""NVIDIA's sample reports on their sources, against what `ncu --import` prints."""

import csv
import os
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

pytestmark = pytest.mark.profiles

REPORTS = {
    "sharedBankConflicts": ["transposeCoalesced", "transposeNoBankConflicts"],
    "uncoalescedGlobalAccesses": ["addConstDouble3", "addConstDouble"],
    "instructionMix": ["sobelDouble", "sobelFloat"],
}


@pytest.fixture
def nsight():
    [found] = (Path(__file__).parents[2] / ".tools/nsight").glob("nsight-compute*/extras")
    return found.parent


@pytest.fixture
def sample(nsight, put):
    def copy(name):
        folder = nsight / "extras/samples" / name
        return put(f"{name}.cu", (folder / f"{name}.cu").read_bytes()), [
            folder / f"{each}.ncu-rep" for each in REPORTS[name]
        ]

    return copy


def printed(nsight, profile, *options):
    command = [nsight / "ncu", "--import", profile, "--csv", "--print-units", "base", *options]
    return list(csv.reader(subprocess.check_output(command, text=True).splitlines()))


def by_line(nsight, profile, name):
    """For each text of a line of that file, the samples and executions at each of its addresses."""
    found, is_ours = {}, False
    for row in printed(nsight, profile, "--page", "source", "--print-source", "cuda,sass"):
        if row[:1] == ["File Path"]:
            is_ours = row[1].endswith(name)
        elif row[:1] == ["Line No"]:
            columns = row.index("# Samples"), row.index("Instructions Executed")
        elif is_ours and row and row[0].isdigit():
            line = found.setdefault(row[1].strip(), {})
        elif is_ours and len(row) > 2 and row[2].startswith("0x"):
            line[row[2]] = tuple(int(row[each]) for each in columns)
    return found


@pytest.mark.parametrize("name", REPORTS)
def test_the_figures_are_ncus(nsight, sample, report, name):
    file, profiles = sample(name)
    lines = file.read_text().split("\n")
    for profile in profiles:
        found = report(file, "sm_90", (), "--profile", profile)
        [kernel] = [each for each in found["kernels"] if "measured" in each]
        expected = by_line(nsight, profile, file.name)
        # ncu counts an address twice where the line table has it on two lines.
        twice = Counter(address for each in expected.values() for address in each)
        for at, figure in enumerate(("samples", "executed")):
            ours = Counter()
            for each in (row for row in kernel["lines"] if row["measured"]):
                ours[lines[each["line"] - 1].strip()] += each["measured"][figure]
            for text, own in expected.items():
                certain = sum(each[at] for address, each in own.items() if twice[address] == 1)
                assert certain <= ours[text] <= sum(each[at] for each in own.values())
            assert (
                ours.total()
                == sum({a: each[at] for own in expected.values() for a, each in own.items()}.values())
                > 0
            )
        names, _, values = printed(nsight, profile, "--page", "raw")
        raw = {key: value.replace(",", "") for key, value in zip(names, values, strict=True)}
        assert kernel["measured"]["duration_ns"] == float(raw["gpu__time_duration.sum"])
        occupancy = float(raw["sm__warps_active.avg.pct_of_peak_sustained_active"])
        assert kernel["measured"]["achieved_occupancy"] == pytest.approx(occupancy, abs=0.01)
        assert not kernel["measured"]["old"]


def test_they_follow_edits_and_new_runs(sample, start, project):
    file, (conflicting, cured) = sample("sharedBankConflicts")
    shutil.copy(conflicting, project / "run.ncu-rep")
    editor = start(file, settings={"profile": "run.ncu-rep"})

    def measured():
        return {line: label for line, label in editor.labels(file).items() if label.startswith(("◆", "◇"))}

    before = measured()
    hottest = max(editor.command("pressure", file), key=lambda each: each.get("share", 0))["line"] + 1
    assert "% mio throttle" in before[hottest]
    assert "NVIDIA RTX A4500, 256×256 blocks of 32×8" in editor.hover(file, hottest)
    assert any(each["title"].startswith("◆ 1.421 ms · 94% achieved") for each in editor.lenses(file))
    assert "◆" in editor.command("listing", file, line=hottest - 1)["text"].partition("\n")[2]

    editor.edit(file, "// one more line\n" + editor.texts[file].replace("TILE_DIM + 1", "TILE_DIM + 3"))
    editor.idle()
    assert measured() == {line + 1: label for line, label in before.items()}
    editor.replace(file, "tile[TILE_DIM][TILE_DIM]", "tile[TILE_DIM][TILE_DIM + 1]")
    editor.idle()
    assert measured()[hottest + 1].startswith("◇ old")

    os.replace(shutil.copy(cured, project / "next"), project / "run.ncu-rep")
    editor.until(lambda: (now := measured()) and hottest + 1 not in now)
    editor.command("loadProfile")
    editor.idle()
    assert measured() == {}


def test_a_damaged_report_and_a_missing_reader_are_named(sample, cli, put, monkeypatch):
    file, (profile, _) = sample("sharedBankConflicts")
    for data in (profile.read_bytes()[:5000], b"", b"text"):
        assert (
            "cut.ncu-rep is no whole"
            in cli("report", file, "--profile", put("cut.ncu-rep", data), status=2).stderr
        )
    monkeypatch.setattr("importlib.util.find_spec", lambda _: None)
    assert "[profile] extra" in cli("report", file, "--profile", profile, status=2).stderr
