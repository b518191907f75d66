"""However the files under a result change, it is brought up to date unasked."""

import asyncio
import errno
import json
import shutil

import pytest
from rigged import descendants, eventually
from watchdog.observers import Observer

from cuda_lsp.host.watcher import Watcher

pytestmark = pytest.mark.usefixtures("figures_only")

SIZED = (
    "__global__ void k(int* p) {\n#include <size.h>\n"
    "__shared__ int s[SIZE]; s[*p] = 1; __syncthreads(); *p = s[1]; }\n"
)


def smem(editor, file):
    return [(each["smem"], each["state"]) for each in editor.command("kernels", file)]


def test_files_that_change_or_vanish_during_a_compile(rigged, start, put):
    header, file = put("size.h", "#define SIZE 8\n"), put("a.cu", SIZED)
    rigged.fault(
        "cicc", f"rm {rigged.folder}/cicc.fault; echo '#define SIZE 16' > {header}; mv {file} {file}.old"
    )
    editor = start(file, settings={"flags": ["-I."]})
    assert smem(editor, file) == [(64, "exact")]
    header.unlink()
    editor.until(lambda: editor.codes(file) == [(2, "compile")])
    assert (smem(editor, file), editor.messages) == ([(64, "stale")], [])


def test_a_branch_switch_of_a_thousand_files_is_one_refresh(rigged, start, put):
    def write_all(value):
        for number in range(1000):
            put(f"inc/d{number % 20}/h{number}.h", f"#define V{number} {value}\n")

    write_all(1)
    includes = "".join(f"#include <d{number % 20}/h{number}.h>\n" for number in range(1000))
    file = put("a.cu", SIZED.replace("#include <size.h>\n", f"{includes}#define SIZE V0 + V999\n"))
    editor = start(file, settings={"flags": ["-Iinc"]})
    shutil.rmtree(file.parent / "inc")
    write_all(4)
    editor.until(lambda: smem(editor, file) == [(32, "exact")])
    assert rigged.runs()["ptxas"] <= 3
    assert editor.messages == []


def test_a_folder_further_up_is_swapped_and_a_link_is_turned(start, put, project):
    for folder, size in (("deps/lib", 8), ("deps/new", 16), ("other", 32)):
        put(f"{folder}/v1/include/size.h", f"#define SIZE {size}\n")
    link, file = project / "deps/current", put("a.cu", SIZED)
    link.symlink_to("lib")
    editor = start(file, settings={"flags": ["-Ideps/current/v1/include", "-Iother/v1/include"]})
    assert smem(editor, file) == [(32, "exact")]

    (project / "deps/lib/v1").rename(project / "old")
    (project / "deps/new/v1").rename(project / "deps/lib/v1")
    editor.until(lambda: smem(editor, file) == [(64, "exact")])
    link.unlink()
    link.symlink_to("nowhere")
    editor.until(lambda: smem(editor, file) == [(128, "exact")])


def test_a_link_is_turned_to_a_file_that_is_open(start, put, project):
    put("small.h", "#define SIZE 8\n")
    link, file = project / "size.h", put("a.cu", SIZED)
    link.symlink_to("small.h")
    editor = start(file, put("big.h", "#define SIZE 64\n"), settings={"flags": ["-I."]})
    link.unlink()
    link.symlink_to("big.h")
    editor.until(lambda: smem(editor, file) == [(256, "exact")])


def test_a_new_header_hides_another_from_a_held_compiler(start, put):
    put("second/size.h", "#define SIZE 8\n")
    put("first/other.h", "")
    file = put("a.cu", SIZED)
    editor = start(file, settings={"flags": ["-Ifirst", "-Isecond"]})
    eventually(lambda: descendants(editor, "cicc"))
    put("first/size.h", "#define SIZE 16\n")
    editor.until(lambda: smem(editor, file) == [(64, "exact")])


@pytest.mark.parametrize("tool", ["cicc", "ptxas"])
def test_a_header_is_deleted_during_the_first_compile(rigged, start, put, tool):
    header, file = put("size.h", "#define SIZE 8\n"), put("a.cu", SIZED)
    rigged.fault(tool, f"rm -f {header}")
    editor = start(file, settings={"flags": ["-I."]})
    assert (editor.codes(file), smem(editor, file), editor.messages) == ([(2, "compile")], [], [])


def test_a_folder_is_swapped_during_the_first_compile(rigged, start, put, project):
    put("inc/size.h", "#define SIZE 8\n")
    put("new/size.h", "#define SIZE 16\n")
    rigged.fault("ptxas", f"rm {rigged.folder}/ptxas.fault; (cd {project}; mv inc old; mv new inc)")
    file = put("a.cu", SIZED)
    assert smem(start(file, settings={"flags": ["-Iinc"]}), file) == [(64, "exact")]


def test_a_probed_header_appears_and_is_then_opened_under_two_names(start, put, project):
    optional = '#if __has_include("size.h")\n#include "size.h"\n#else\n#define SIZE 8\n#endif'
    file = put("a.cu", SIZED.replace("#include <size.h>", optional))
    editor = start(file)
    header = put("size.h", "#define SIZE 16\n")
    editor.until(lambda: smem(editor, file) == [(64, "exact")])

    (alias := project / "alias.h").symlink_to(header)
    editor.open(header)
    editor.replace(header, "16", "32")
    editor.open(alias)
    editor.idle()
    assert smem(editor, file) == [(128, "exact")]


def test_a_header_waits_for_its_unit_where_no_other_really_includes_it(start, put):
    header = put("k.cuh", "__global__ void k() {}\n")
    use = '#ifdef USE\n#include "k.cuh"\n#endif\n'
    unit, _ = put("k.cu", f"#define USE\n{use}"), put("other.cu", use)
    editor = start(header)
    unit.write_text(use)
    editor.until(lambda: not editor.kernels(header))
    editor.idle()
    unit.write_text(f"#define USE\n{use}")
    assert editor.until(lambda: editor.kernels(header))[1]["data"]["kernel"] == "_Z1kv"


def test_a_header_follows_its_unit_through_a_rename_and_finds_another(start, put):
    header = put("fill.cuh", "template <int N> __global__ void fill(int* p) { *p = N; }\n")
    use = '#include "fill.cuh"\ntemplate __global__ void fill<{}>(int*);\n'
    unit = put("a.cu", use.format(1))
    editor = start(header)

    def shown():
        kernels = [(each["name"], each["state"]) for each in editor.command("kernels", header)]
        return editor.status(header)["unit"], kernels

    renamed = unit.rename(unit.with_name("b.cu"))
    editor.until(lambda: shown() == (str(renamed), [("fill<1>", "exact")]))
    other = put("c.cu", use.format(2))
    renamed.write_text("\n")
    editor.until(lambda: shown() == (str(other), [("fill<2>", "exact")]))

    other.write_text("\n")
    editor.until(lambda: shown()[1] == [])
    editor.idle()
    editor.open(third := put("d.cu", use.format(3)))
    editor.until(lambda: shown() == (str(third), [("fill<3>", "exact")]))
    assert editor.messages == []


def refuse(*_, **__):
    raise OSError(errno.ENOSPC, "inotify watch limit reached")


@pytest.mark.parametrize(
    ("owner", "name", "stand_in"),
    [(Observer, "schedule", refuse), (Watcher, "on_any_event", lambda *_: None)],
    ids=["watches run out", "a drive gives no events"],
)
def test_without_events_the_files_are_polled(tmp_path, monkeypatch, owner, name, stand_in):
    monkeypatch.setattr(owner, name, stand_in)
    file = tmp_path / "a.h"
    file.write_text("one")

    async def watch():
        changes = asyncio.Queue()
        watcher = Watcher(changes.put_nowait)
        watcher.want({str(file)}, set(), set(), 0)
        await changes.get()  # it was written after time 0
        file.write_text("another")
        changed = await asyncio.wait_for(changes.get(), 60)
        watcher.close()
        return changed

    assert asyncio.run(watch()) == {str(file)}


def test_a_build_folder_that_is_still_being_written(start, put, project):
    put("inc/size.h", "#define SIZE 8\n")
    files = [put(f"{name}.cu", SIZED) for name in "ab"]
    commands = [{"file": str(file), "command": f"nvcc --options-file {file.stem}.rsp"} for file in files]
    database = put("build/compile_commands.json", json.dumps(commands)[:30])
    editor = start(*files)
    database.write_text(json.dumps(commands))
    editor.until(lambda: "b.rsp" in (editor.status(files[1])["message"] or ""))
    for file in files:
        put(f"build/{file.stem}.rsp", f"-I{project}/inc")
    editor.until(lambda: all(smem(editor, file) == [(32, "exact")] for file in files))
    assert ["compile_commands.json" in message for message in editor.messages] == [True]
