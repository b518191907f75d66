import re

import pytest
from marks import also
from raw import ARCH, FIXTURES, Plain, figures_of

ARCHS = [
    pytest.param("sm_90", marks=pytest.mark.core),
    *also("sm_75", "sm_86", "sm_120"),
]


def marked(sass, opcodes):
    return [text for text in sass if "SpillRefill" in text and re.match(rf"(@\S+ )?({opcodes})", text)]


def marked_bytes(sass, opcode):
    return sum(
        16 if ".128" in text else 8 if ".64" in text.split("[")[0] else 4 for text in marked(sass, opcode)
    )


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.batches
def test_every_fixture_has_the_figures_or_the_error_of_plain_nvcc(report, put, project, arch):
    # Those that compile everywhere are one unit, since each start of nvdisasm takes half a second.
    apart = [put("advisory.cu"), put("too_much_shared.cu")]
    names = sorted({file.name for file in FIXTURES.glob("*.cu")} - {file.name for file in apart})
    parts = (f'namespace {name[:-3]} {{\n#include "{FIXTURES / name}"\n}}\n' for name in names)
    together = put("together.cu", "#include <cstdio>\n" + "".join(parts))
    found = report(project, arch, status=2)
    for file in [together, *apart]:
        plain = Plain(file, arch, ["-lineinfo"], disassemble=True)
        kernels = [kernel for kernel in found["kernels"] if kernel["unit"] == str(file)]
        assert figures_of({"kernels": kernels}) == plain.kernels, file.name
        assert any(file.name in error for error in found["errors"]) == plain.failed, file.name
        assert not (plain.failed and file is together)
        for kernel in kernels if not plain.failed else ():
            sass = plain.sass[kernel["mangled"]]
            totals = {
                field: sum(line[field] for line in kernel["lines"])
                for field in ("instructions", "spill_stores", "spill_loads")
            }
            padding = next(count for count, text in enumerate(reversed(sass), 1) if text != "NOP")
            assert totals["instructions"] == len(sass) - padding
            assert totals["spill_stores"] == len(marked(sass, "STL|STS"))
            assert totals["spill_loads"] == len(marked(sass, "LDL|LDS"))
            assert marked_bytes(sass, "STL") == max(0, kernel["spill_stores"])
            assert marked_bytes(sass, "LDL") == max(0, kernel["spill_loads"])


@pytest.mark.parametrize("flags", [[], ["-rdc=true"], ["-G"]])
@pytest.mark.core
@pytest.mark.live
@pytest.mark.long
def test_plain_nvcc_gives_the_same_report_as_the_staged_pipeline(lean_headers, unlinked, report, put, flags):
    file = put(
        "both.cu", (FIXTURES / "spill_or_array.cu").read_text() + (FIXTURES / "callee_spills.cu").read_text()
    )
    staged = report(file, "sm_86", flags)
    assert staged == report(file, "sm_86", flags, "--set", "staged=false")
    assert figures_of(staged) == Plain(file, "sm_86", flags).kernels
    assert any(kernel["before_linking"] for kernel in staged["kernels"]) == ("-rdc=true" in flags)


@pytest.mark.core
@pytest.mark.live
@pytest.mark.long
def test_live_registers_never_exceed_the_count_and_survive_a_neighbour_with_255(lean_headers, report, put):
    file = put(
        "two.cu",
        (FIXTURES / "too_many_registers.cu").read_text() + (FIXTURES / "debug_or_release.cu").read_text(),
    )
    product = next(kernel for kernel in report(file)["kernels"] if kernel["name"] == "product")
    assert 0 < max(line["live_registers"] for line in product["lines"]) <= product["registers"]


@pytest.mark.core
def test_instructions_count_outside_system_headers(report, put):
    put("system/twice.h", "__device__ inline float twice(float x) { return sqrtf(x) * 2; }\n")
    put(
        "own.cuh", "#include <twice.h>\n\n__device__ inline float own(float x) {\n  return twice(x) + x;\n}\n"
    )
    file = put("a.cu", '#include "own.cuh"\n__global__ void k(float* p) {\n  *p = own(*p);\n}\n')
    lines = report(file, ARCH, ["-isystem", "system"])["kernels"][0]["lines"]
    busiest = max(lines, key=lambda line: line["instructions"])
    assert (busiest["file"], busiest["line"]) == (str(file.with_name("own.cuh")), 4)
    assert not any("system" in line["file"].removeprefix(str(file.parent)) for line in lines)


@pytest.mark.core
@pytest.mark.live
def test_device_functions_are_reported(lean_headers, report):
    functions = {each["name"]: each for each in report(FIXTURES / "device_functions.cu")["functions"]}
    assert [each["kind"] for each in functions.values()] == ["called", "inlined", "alone"]
    sass = Plain(FIXTURES / "device_functions.cu", flags=["-rdc=true"], disassemble=True).sass[
        "_Z12never_calledPKfi"
    ]
    named = max(map(int, re.findall(r"\bR(\d+)", " ".join(sass))))
    assert 0 < functions["never_called"]["registers"] <= named + 2


@pytest.mark.core
def test_the_table_and_the_annotated_source(lean_headers, cli):
    file = FIXTURES / "spill_or_array.cu"
    text, plain = cli("report", file, "--arch", ARCH).stdout, Plain(file)
    assert re.search(rf"lookup +spill_or_array.cu:20 +{plain.registers('lookup')} ", text)
    assert re.search(r"12 +acc\[i\] = .* spills\n +\^ warning \[spill\]: Spills inside a loop", text)
