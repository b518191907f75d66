"""A report of profiled.cu from an H100. It holds no source, so only the path's tail can match it."""

from pathlib import Path

import pytest

DATA = Path(__file__).parent.parent / "data"


@pytest.mark.long
def test_it_has_figures_where_the_static_ones_are_unknown(put, report):
    file = put("src/profiled.cu", (DATA / "profiled.cu").read_text())
    found = report(file, "sm_90", (), "--profile", DATA / "profiled.ncu-rep")
    kernels = {each["name"]: each for each in found["kernels"]}
    gather, transpose = (
        next(each["measured"] for each in kernels[name]["lines"] if each["line"] == line)
        for name, line in (("gather", 15), ("transpose", 9))
    )
    # As `ncu --import --page source` prints them.
    assert (gather["sectors"], gather["ideal_sectors"]) == (4194304, 524288)
    assert (transpose["wavefronts"], transpose["ideal_wavefronts"]) == (4194304, 131072)
    assert [each["cost"] for each in kernels["gather"]["accesses"] if each["line"] == 15] == [None]
    assert kernels["transpose"]["measured"]["block"] == [32, 8, 1]
