"""What is shown for each fixture does not change by accident. CUDA_LSP_TEST_UPDATE=1 renews the files."""

import os
from pathlib import Path

import pytest
from golden import everything_shown
from marks import also
from raw import FIXTURES

GOLDENS = Path(__file__).parent / "goldens"
NAMES = sorted(file.name for file in FIXTURES.glob("*.cu*"))
MAIN = ("matrix_product.cu", "spill_or_array.cu")


@pytest.mark.parametrize("name", [*MAIN, *also(*(each for each in NAMES if each not in MAIN))])
@pytest.mark.live
def test_golden(start, put, report, name):
    for each in FIXTURES.glob("*.cu*"):
        put(each.name)
    file, arch = put(name), "sm_90a" if name == "advisory.cu" else "sm_90"
    data = report(file, arch, status=2 if name == "too_much_shared.cu" else 0)
    shown = everything_shown(start(file, settings={"archs": [arch], "lineHints": "all"}), file, data)
    golden = GOLDENS / f"{name}.txt"
    if os.environ.get("CUDA_LSP_TEST_UPDATE"):
        golden.write_text(shown)
    assert shown == golden.read_text()
