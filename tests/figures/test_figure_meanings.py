import re

import pytest

from cuda_lsp.binaries.ptxas_log import parse_log
from cuda_lsp.ide.advisories import advisory_for
from cuda_lsp.ide.figure_help import explain_module, explain_resources, format_bytes
from cuda_lsp.model.figures import ModuleFigures, PtxasMessage, Resources


def test_format_bytes():
    sizes = {0: "0 B", 768: "768 B", -8: "-8 B", 4608: "4.5 KB", 46080: "45 KB", 3 << 20: "3 MB"}
    assert {size: format_bytes(size) for size in sizes} == sizes


def test_every_figure_is_exact_and_explained():
    resources = Resources(30, 1320, -8, 16, 46080, 1, 1400, ((0, 372),), ("8 bytes lmem", "3 novelties"))
    figures = [*explain_resources(resources), *explain_module(ModuleFigures(4, ((3, 16),)))]
    assert {figure.label: figure.value for figure in figures} == {
        "Registers": "30 (32 allocated)",
        "Stack frame": "1,320 B",
        "Cumulative stack": "1,400 B",
        "Spill stores": "-8 B",
        "Spill loads": "16 B",
        "Shared memory": "45 KB",
        "Barriers": "1",
        "cmem[0]": "372 B",
        "lmem": "8 bytes",
        "Other": "3 novelties",
        "gmem": "4 B",
        "cmem[3]": "16 B",
    }
    assert "negative" in figures[3].meaning


def test_device_function_shows_only_what_ptxas_printed():
    assert [figure.label for figure in explain_resources(Resources())] == [
        "Stack frame",
        "Spill stores",
        "Spill loads",
    ]


@pytest.mark.parametrize(
    ("arguments", "kinds"),
    [
        (("advisory.cu", "sm_90a"), ["setmaxnreg", "wgmma"]),
        (("spill_or_array.cu", "sm_86"), ["launch-bounds"]),
        (("device_functions.cu", "sm_90", "-maxrregcount=8"), ["maxrregcount"]),
        (("device_functions.cu", "sm_90", "-maxrregcount=999"), ["maxrregcount"]),
        (("device_functions.cu", "sm_90", "-maxrregcount=64"), []),
        (("callee_spills.cu", "sm_90"), []),
    ],
)
def test_real_advisories(raw_nvcc, arguments, kinds):
    advisories = filter(None, map(advisory_for, parse_log(raw_nvcc(*arguments)[0]).messages))
    assert sorted(advisory.kind for advisory in advisories) == kinds


def test_every_loss_that_ptxas_can_report_has_its_own_advice(wheel_toolkit):
    wordings = re.findall(rb"Potential Performance Loss: [ -~]+", (wheel_toolkit / "bin/ptxas").read_bytes())
    general = {
        advisory_for(PtxasMessage("information", text)).advice
        for text in (
            "wgmma.mma_async instructions are serialized",
            "'setmaxnreg' ignored",
            "Potential Performance Loss: x",
        )
    }
    assert wordings
    for wording in wordings:
        advisory = advisory_for(PtxasMessage("information", wording.decode()))
        assert advisory.advice not in general, wording
        assert "%" not in advisory.summary


def test_injected_arrive_is_no_advisory():
    text = (
        "(C7519) warpgroup.arrive is injected in around line 7 by compiler to allow use of registers in GMMA"
    )
    assert advisory_for(PtxasMessage("information", text)) is None
