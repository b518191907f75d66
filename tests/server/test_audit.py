"""Plain nvcc checks the shortcuts after a save. Here the tools are rigged, so that a shortcut is wrong."""

import pytest
from raw import ARCH, SIZED, Plain

pytestmark = pytest.mark.usefixtures("lean_headers", "empty_cache")

TEXT = "#include <limits.h>\n// cuda-lsp: expect smem<=200\n" + SIZED.replace("SIZE", "8").replace(
    "= 1", "= *p + 41"
)


def test_a_wrong_shortcut_is_replaced_stopped_and_named(rigged, start, put, cli):
    file = put("a.cu", TEXT)
    editor = start(file)
    rigged.fault(
        "ptxas", "[ -f unit.ptx ] && sed -i 's/, 41;/, 7;/' unit.ptx"
    )  # plain nvcc's has another name
    editor.replace(file, "[8]", "[64]")
    editor.idle()
    assert "0x7" in editor.command("listing", file)["text"]
    editor.save(file)
    editor.idle()
    rigged.fault("ptxas", None)

    assert "0x7" not in editor.command("listing", file)["text"]
    finding = f"Plain nvcc gave other machine code for k, so the cut shortcut is off for {file}."
    assert finding in editor.compile_log
    assert finding in cli("doctor", file).stdout
    editor.replace(file, "[64]", "[32]")
    editor.idle()
    assert editor.routes[-1] == "staged + held"
    editor.replace(file, "[32]", "[64]")
    editor.idle()
    assert "0x7" not in editor.command("listing", file)["text"]


@pytest.mark.long
def test_check_does_not_rest_on_what_the_editor_has_not_had_audited(rigged, start, put, cli):
    file = put("a.cu", TEXT.replace("[8]", "[64]"))
    rigged.fault("cicc", "sed -i 's/int s.64./int s[8]/' unit.ii")
    editor = start(file, settings={"heldFiles": 0})
    rigged.fault("cicc", None)
    assert editor.command("kernels", file)[0]["smem"] == 32
    cli("check", file, "--arch", ARCH, status=1)

    editor.save(file)
    editor.idle()
    assert editor.command("kernels", file)[0]["smem"] == Plain(file).kernels["_Z1kPi"]["smem"]
    editor.replace(file, "[64]", "[48]")
    editor.idle()
    assert editor.routes[-1] == "plain nvcc"


@pytest.mark.long
def test_a_cut_module_keeps_the_slots_of_the_address_table(start, put):
    file = put(
        "a.cu",
        """__device__ int counter;
__global__ void counts(int* p) { *p = counter * 3; }
__global__ void prints(int* p) { printf("%d", *p * 3); }
__global__ void allocates(void** p) { *p = malloc(8); }
__global__ void plain(int* p) { *p = 1; }
""",
    )
    editor = start(file)
    editor.replace(file, "* 3", "* 5")
    editor.save(file)
    editor.idle()
    assert editor.routes[1].endswith("cut")
    (audit,) = [line for line in editor.compile_log if "(audit)" in line or "Plain nvcc gave" in line]
    assert "(audit)" in audit


@pytest.mark.long
def test_a_remark_on_one_kernel_is_no_difference_for_another(start, put):
    file = put("a.cu", "__global__ void __launch_bounds__(1024, 2) bounded(int* p) { *p = 1; }\n" + TEXT)
    editor = start(file, settings={"flags": ["-maxrregcount=40"]})
    editor.replace(file, "41", "42")
    editor.save(file)
    editor.idle()
    assert ["(audit)" in line for line in editor.compile_log if "audit" in line or "nvcc gave" in line] == [
        True
    ]
