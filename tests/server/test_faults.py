"""Each fault gives at most one message, never an exact figure for other text, and then passes by itself."""

import os
import signal
from pathlib import Path

import pytest
from editor import ServerError
from raw import ARCH, Plain, shown_registers
from rigged import descendants, eventually, is_alive, with_mounts

pytestmark = pytest.mark.usefixtures("lean_headers")

KERNEL = "__global__ void k(int* p) { p[0] = p[1] * 3; }\n"
SMALL_DISK = with_mounts('mount -t tmpfs -o size=32m tmpfs "$TMPDIR"')


def state(editor, file):
    return editor.kernels(file).get(1, {}).get("data", {}).get("state")


@pytest.mark.parametrize(
    ("tool", "fault"),
    [
        ("cicc", "kill -SEGV $$"),
        ("cicc", "exit 0"),
        ("ptxas", "kill -KILL $$"),
        ("ptxas", r"printf '\377\000 garbage %s\n' $$ >&2; exit 0"),
        ("ptxas", "ulimit -v 60000"),
        ("ptxas", "echo 'ptxas info    : Compiling entry function '\\''_Z1kPi'\\' >&2; exit 0"),
        ("nvdisasm", "kill -SEGV $$"),
        ("nvdisasm", "echo garbage; exit 0"),
    ],
)
@pytest.mark.long
def test_a_tool_that_fails(rigged, start, put, tool, fault, monkeypatch):
    monkeypatch.setattr("cuda_lsp.workspace.scheduler._RETRY_SECONDS", [0.3])
    file = put("a.cu", KERNEL)
    editor = start(file, settings={"heldFiles": 0})
    rigged.fault(tool, fault)
    editor.replace(file, "* 3", "* p[2]")
    editor.idle()
    assert state(editor, file) == ("exact" if tool == "nvdisasm" else "stale")
    assert editor.diagnostics(file) == []
    editor.save(file)  # which tries again at once
    editor.idle()
    rigged.fault(tool, None)
    editor.until(lambda: editor.sent("cudaLsp/status")[-1]["state"] == "current")
    assert state(editor, file) == "exact"
    assert "instructions" in editor.hover(file, 1)
    assert len(editor.messages) == 1


@pytest.mark.parametrize(
    ("fault", "setting", "value"),
    [
        ("x=$(head -c 400000000 /dev/zero | tr '\\0' x); sleep 600", "compilerMemoryMb", 300),
        ("head -c 30000000 /dev/zero > big; sleep 600", "outputLimitMb", 20),
        ("yes garbage | head -c 2000000 >&2; sleep 600", "outputLimitMb", 20),
    ],
)
def test_a_limit_stops_the_tool_and_names_its_setting(
    figures_only, rigged, start, put, fault, setting, value
):
    rigged.fault("ptxas", fault)
    editor = start(put("a.cu", KERNEL), settings={setting: value})
    assert [setting in message for message in editor.messages] == [True]
    eventually(lambda: not descendants(editor, "sleep"))


def test_a_hang_is_stopped_and_tried_again(figures_only, rigged, start, put):
    rigged.fault("ptxas", f"rm {rigged.folder}/ptxas.fault; sleep 600")
    file = put("a.cu", KERNEL)
    editor = start(file, settings={"compileTimeoutSeconds": 2})
    editor.until(lambda: state(editor, file) == "exact")
    assert ["compileTimeoutSeconds" in message for message in editor.messages] == [True]
    assert not descendants(editor, "sleep")


def test_a_save_ends_a_hang_before_the_first_result(figures_only, rigged, start, put):
    rigged.fault("ptxas", "sleep 600")
    file, editor = put("a.cu", KERNEL), start(settings={"heldFiles": 0})
    editor.open(file)
    for started in (1, 2, 3):
        eventually(lambda started=started: len(rigged.pids("ptxas")) == started)
        editor.edit(file, KERNEL.replace("3", f"{started}7"))
    rigged.fault("ptxas", None)
    editor.save(file)
    editor.idle()
    assert state(editor, file) == "exact"


def test_a_fault_on_another_architecture_is_told_and_passes(figures_only, rigged, start, put):
    rigged.fault("ptxas", 'case "$*" in *sm_80*) kill -KILL $$;; esac')
    file = put("a.cu", KERNEL)
    editor = start(file, settings={"archs": ["sm_90", "sm_80"]})
    assert state(editor, file) == "exact"
    rigged.fault("ptxas", None)
    editor.until(lambda: "sm_80" in editor.hover(file, 1))
    assert ["sm_80" in message for message in editor.messages] == [True]


def test_tuning_names_a_fault(figures_only, rigged, start, put):
    file = put("a.cu", KERNEL)
    editor = start(file)
    rigged.fault("ptxas", "kill -KILL $$")
    with pytest.raises(ServerError, match=r"ptxas|nvcc"):
        editor.command("tune", file, line=0)


def test_a_bad_setting_is_told_once(start):
    editor = start(settings={"jobs": "many"})
    editor.notify("workspace/didChangeConfiguration", {"settings": {"cudaLsp": {"jobs": "many"}}})
    editor.idle()
    assert ["jobs" in message for message in editor.messages] == [True]


def test_a_held_front_end_that_floods_is_stopped_too(figures_only, rigged, start, put):
    rigged.fault("cicc", f"[ -f {rigged.folder}/cicc.ended ] && exec yes garbage >&2")
    file = put("a.cu", KERNEL)
    editor = start(file, settings={"outputLimitMb": 20})
    eventually(lambda: descendants(editor, "yes"))
    editor.replace(file, "* 3", "* 5")
    editor.idle()
    assert ["outputLimitMb" in message for message in editor.messages] == [True]
    assert state(editor, file) == "stale"


@pytest.mark.mounts
@pytest.mark.parametrize("tool", ["cicc", "ptxas", "nvdisasm"])
def test_a_disk_that_fills_up_as_a_tool_starts(rigged, start, put, report, tool):
    file, disk = put("hidden_costs.cu"), os.environ["TMPDIR"]
    (clean,) = report(file, ARCH, (), "--set", "cacheSizeMb=0")["kernels"]
    rigged.fault(tool, f"cat /dev/zero >> {disk}/filler 2> /dev/null")
    editor = start(file, launcher=SMALL_DISK, env={"CUDA_LSP_CACHE": disk})
    editor.open(other := put("b.cu", KERNEL))
    editor.idle()
    assert editor.messages or tool == "nvdisasm"  # which needs no disk
    assert all(f"{disk} is full" in message for message in editor.messages)
    assert "compile" not in [code for each in (file, other) for _, code in editor.codes(each)]

    rigged.fault(tool, None)
    os.unlink(f"/proc/{editor.process.pid}/root{disk}/filler")
    editor.until(lambda: editor.status(file)["state"] == editor.status(other)["state"] == "current")
    instructions = sum(line["instructions"] for line in clean["lines"])
    assert f"· {instructions:,} instructions" in editor.hover(file, clean["line"])
    assert len(editor.messages) <= 1


def test_source_that_speaks_of_the_machine_is_still_the_one_to_blame(figures_only, start, put):
    file = put("a.cu", "#error out of memory\n")
    editor = start(file)
    assert editor.codes(file) == [(1, "compile")]
    editor.edit(file, '\nstatic_assert(false, "No space left");\n')
    editor.idle()
    assert (editor.codes(file), editor.messages) == ([(2, "compile")], [])


def test_typing_cancels_the_running_compile_and_requests_do_not_wait(figures_only, rigged, start, put):
    file = put("a.cu", KERNEL)
    editor = start(file)
    rigged.fault("ptxas", "sleep 600")
    editor.replace(file, "* 3", "* 5")
    (stuck,) = eventually(lambda: descendants(editor, "sleep"))
    assert state(editor, file) == "stale"
    rigged.fault("ptxas", None)
    before = rigged.runs()["ptxas"]
    for factor in range(6, 30):
        editor.edit(file, KERNEL.replace("3", str(factor)))
    editor.idle()
    assert state(editor, file) == "exact"
    assert rigged.runs()["ptxas"] == before + 1
    eventually(lambda: not is_alive(stuck))


def test_killed_held_compilers_cost_only_time(figures_only, start, put):
    file = put("a.cu", KERNEL)
    editor = start(file)
    for name, factor in (("cicc", "5"), ("cc1plus", "7")):
        eventually(lambda: descendants(editor, "cicc"))
        descendants(editor, name)[0].kill()
        editor.edit(file, KERNEL.replace("3", factor))
        editor.idle()
        assert (state(editor, file), editor.messages) == ("exact", [])


@pytest.mark.parametrize("ending", ["shutdown", "closed pipe", "kill"])
@pytest.mark.long
def test_nothing_outlives_the_server(rigged, start, put, ending):
    editor = start(put("host_only.cu"), stdio=True)
    rigged.fault("ptxas", "sleep 600")
    editor.open(put("b.cu", KERNEL.replace("3", "4")))
    eventually(lambda: descendants(editor, "sleep") and descendants(editor, "cc1plus"))
    children = descendants(editor)
    {"shutdown": editor.shut_down, "closed pipe": editor.process.stdin.close, "kill": editor.process.kill}[
        ending
    ]()
    editor.process.wait(60)
    eventually(lambda: not any(map(is_alive, children)) and not os.listdir(os.environ["TMPDIR"]))


def test_the_next_start_removes_what_a_power_cut_left(start, put):
    editor = start(put("host_only.cu"), stdio=True)
    children = descendants(editor)
    for process in [editor.process, *children]:
        process.send_signal(signal.SIGSTOP)
    for process in [*children, editor.process]:
        process.kill()
    editor.process.wait(60)
    assert os.listdir(os.environ["TMPDIR"])
    Path(os.environ["TMPDIR"], "cuda-lsp-0-mine").mkdir()
    start()
    assert os.listdir(os.environ["TMPDIR"]) == ["cuda-lsp-0-mine"]


def test_a_corrupt_or_unusable_cache_is_a_miss(empty_cache, report, put, monkeypatch):
    file = put("hidden_costs.cu")
    clean = report(file)
    entries = list(Path(os.environ["CUDA_LSP_CACHE"]).rglob("results/*"))
    for entry in entries:
        data = entry.read_bytes()
        entry.write_bytes(
            data[: len(data) // 2] + bytes([data[len(data) // 2] ^ 1]) + data[len(data) // 2 + 1 :]
        )
    assert entries and report(file) == clean
    for name in ("CUDA_LSP_CACHE", "TMPDIR"):
        monkeypatch.setenv(name, str(file))  # no folder can be made below a file, even by root
    assert report(file) == clean


def test_without_a_compiler_it_says_so_once_and_keeps_running(figures_only, start, put, tmp_path):
    files = [put("a.cu", KERNEL), put("b.cu", KERNEL)]
    editor = start(*files, env={"PATH": str(tmp_path)})
    assert ["g++" in message for message in editor.messages] == [True]
    editor = start(*files, settings={"nvcc": "/nowhere/nvcc"})
    assert ["/nowhere/nvcc" in message for message in editor.messages] == [True]
    editor.notify("workspace/didChangeConfiguration", {"settings": {"cudaLsp": {"nvcc": ""}}})
    editor.idle()
    assert state(editor, files[0]) == "exact"


def test_two_servers_share_a_project_and_a_cache(figures_only, start, put):
    file = put("debug_or_release.cu")
    editors = [start(file)]
    in_use = os.listdir(os.environ["TMPDIR"])
    editors.append(start())
    assert in_use and os.listdir(os.environ["TMPDIR"]) == in_use
    editors[1].open(file)
    editors[0].replace(file, "+= left", "-= left")
    editors[1].replace(file, "+= left", "/= left")
    for number, editor in enumerate(editors):
        editor.idle()
        expected = Plain(put(f"copy{number}.cu", editor.texts[file])).registers("product")
        assert shown_registers(editor.kernels(file)[2]) == expected
