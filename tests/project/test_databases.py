import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from cuda_lsp.model.errors import UserError
from cuda_lsp.project.project import Project
from cuda_lsp.project.records import record_path
from cuda_lsp.project.trust import Trust
from cuda_lsp.settings import Settings


@pytest.mark.parametrize(
    "folder", [".", "build", "builddir", "build-release", "cmake-build-debug", "build/debug", "out/build/x64"]
)
def test_usual_places(workspace, folder):
    path = workspace.database({"src/deep/a.cu": "nvcc -O1 src/deep/a.cu"}, folder)
    command = Project([], Settings(), Trust()).command_for(workspace.path("src/deep/a.cu"))
    assert (command.flags, command.borrowed) == (("-O1",), False)
    assert path in command.inputs


def test_defaults_say_where_flags_could_appear(workspace):
    command = workspace.project().command_for(workspace.unit)
    assert (command.origin, command.borrowed, command.flags) == ("default flags", False, ())
    names = (".cuda-lsp.toml", "compile_commands.json", "build/compile_commands.json")
    names = [*names, ".vscode/compile_commands.json", record_path(str(workspace.root))]
    assert set(command.inputs) == set(map(workspace.path, names))


def test_the_search_ends_at_the_repository(workspace):
    workspace.database({"a.cu": "nvcc -O1"}, "..")
    workspace.write(".git/HEAD")
    assert workspace.project().command_for(workspace.unit).origin == "default flags"


@pytest.mark.parametrize(
    ("file", "lender"),
    [("x/new.cu", "a.cu"), ("x/b.cuh", "b.cu"), ("y/z/include/h.cuh", "c.cu"), ("other/h.h", "a.cu")],
)
def test_the_nearest_neighbour_lends_its_flags(workspace, file, lender):
    workspace.database({name: f"nvcc -D{name[-4]}" for name in ("y/z/c.cu", "x/b.cu", "x/a.cu")})
    command = workspace.project().command_for(workspace.path(file))
    assert command.origin == f"build/compile_commands.json, borrowed from {lender}"
    assert (command.borrowed, command.preprocessor) == (True, (("-D", lender[0]),))


def test_an_entry_beats_a_nearer_database_without_one(workspace):
    workspace.database({"b.cu": "nvcc -O1"}, "build")
    workspace.database({"a.cu": "nvcc -O2"}, "build-other")
    assert workspace.project().command_for(workspace.unit).flags == ("-O2",)


def test_an_entry_without_a_command_is_not_the_builds_word(workspace):
    assert workspace.command("").origin == "default flags"


def test_changes_are_seen_and_a_half_written_database_is_bridged(workspace):
    project = workspace.project()
    path = workspace.write("build/compile_commands.json", '[{"file": ')
    with pytest.raises(UserError, match=r"build/compile_commands\.json is not a complete"):
        project.command_for(workspace.unit)
    assert path in project.inputs_for(workspace.unit)
    for flag in ("-O1", "-O2"):
        workspace.database({"a.cu": f"nvcc {flag}"})
        assert project.command_for(workspace.unit).flags == (flag,)
    workspace.write("build/compile_commands.json", "")
    assert project.command_for(workspace.unit).flags == ("-O2",)
    shutil.rmtree(workspace.root / "build")
    assert project.command_for(workspace.unit).origin == "default flags"


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("latin-1"),
        lambda text: text.replace("é", "😀\u2028").encode(),
        lambda text: text.rstrip().encode(),
    ],
    ids=["crlf", "byte-order mark", "latin-1", "emoji", "no final newline"],
)
def test_files_as_people_save_them(workspace, saved):
    entry = {"directory": str(workspace.root), "file": "a.cu", "command": "nvcc -O1 @o.rsp", "note": "café"}
    workspace.write("compile_commands.json", saved(json.dumps([entry], indent=1, ensure_ascii=False) + "\n"))
    workspace.write("o.rsp", saved("-ftz=true\n-restrict\n"))
    workspace.write(".cuda-lsp.toml", saved('# café\nflags = [\n"-w"]\n'))
    assert workspace.project().command_for(workspace.unit).flags == ("-O1", "-ftz=true", "-restrict", "-w")


def test_an_empty_project_file_changes_nothing_and_an_empty_database_is_named(workspace):
    workspace.write(".cuda-lsp.toml")
    assert workspace.command("nvcc -O1").flags == ("-O1",)
    workspace.write("build/compile_commands.json")
    with pytest.raises(UserError, match=r"compile_commands\.json is not a complete"):
        workspace.project().command_for(workspace.unit)


def test_a_database_written_through_a_link(workspace):
    link = workspace.root.parent / "link"
    link.symlink_to(workspace.root)
    entry = {"directory": f"{link}/build", "file": f"{link}/é $[1]/a.cu", "command": "nvcc -I../inc"}
    workspace.write("build/compile_commands.json", json.dumps([entry]))
    command = Project([str(link)], Settings(), Trust()).command_for(workspace.path("é $[1]/a.cu"))
    assert (command.borrowed, command.preprocessor) == (False, (("-I", workspace.path("inc")),))


def test_windows_commands(workspace):
    line = r'"C:\Program Files\CUDA\bin\nvcc.exe" -DS=\"a\" -I"D:\my code\inc" -Isub\inc -Xcompiler=/EHsc'
    command = workspace.command(line)
    paths = (("-I", "/mnt/d/my code/inc"), ("-I", workspace.path("sub/inc")))
    assert (command.nvcc, command.preprocessor) == (None, (("-D", 'S="a"'), *paths))


def test_bear_also_records_the_children_of_nvcc(workspace):
    commands = [["/usr/bin/gcc", "-D__CUDA_ARCH__=750", "-E", "-x", "c++", "a.cu"], ["nvcc", "-O2", "a.cu"]]
    entries = [{"directory": str(workspace.root), "file": "a.cu", "arguments": words} for words in commands]
    workspace.write("compile_commands.json", json.dumps(entries))
    command = workspace.project().command_for(workspace.unit)
    assert (command.flags, command.preprocessor) == (("-O2",), ())


PYTORCH_NINJA = """\
ninja_required_version = 1.3
cxx = c++
nvcc = ccache /nowhere/bin/nvcc

cuda_cflags = -I{root}/csrc -c
cuda_post_cflags = --compiler-options ''"'"'-fPIC'"'"'' '-DABI="_gcc"' $
    -gencode=arch=compute_90,code=sm_90 -std=c++17

rule compile
  command = $cxx -c $in -o $out

rule cuda_compile
  depfile = $out.d
  command = $nvcc --dependency-output $out.d $cuda_cflags -c $in -o $out ${{cuda_post_cflags}}

build {root}/build/bind.o: compile {root}/csrc/bind.cpp
build {root}/build/my$ op.o: cuda_compile {root}/csrc/my$ op.cu
"""


def test_pytorch_ninja_file(workspace):
    workspace.write(
        "build/temp.linux-x86_64-cpython-311/build.ninja", PYTORCH_NINJA.format(root=workspace.root)
    )
    project = workspace.project()
    assert project.units.contents(str(workspace.root)).units == [workspace.path("csrc/my op.cu")]
    command = project.command_for(workspace.path("csrc/my op.cu"))
    assert command.flags == ("-std=c++17", "-Xcompiler=-fPIC")
    assert command.preprocessor == (("-I", workspace.path("csrc")), ("-D", 'ABI="_gcc"'))
    assert (command.nvcc, command.targets[0].real, command.borrowed) == (None, "sm_90", False)


def test_a_ninja_file_cannot_grow_without_end(workspace):
    workspace.write("build/build.ninja", "rule cuda_compile\na = x\n" + "a = $a$a\n" * 60)
    with pytest.raises(UserError, match="limit"):
        workspace.project().command_for(workspace.unit)


def test_many_entries_from_many_threads(workspace):
    names = [f"d{n % 100}/u{n}.cu" for n in range(20_000)]
    workspace.database({name: f"nvcc -DN={n} {name}" for n, name in enumerate(names)})
    project = workspace.project()
    with ThreadPoolExecutor(4) as pool:
        commands = list(pool.map(project.command_for, map(workspace.path, names[::1000])))
    assert [c.preprocessor for c in commands] == [(("-D", f"N={n}"),) for n in range(0, 20_000, 1000)]
    assert len(project.units.contents(str(workspace.root)).units) == 20_000


@pytest.mark.parametrize("launcher", ["", "kokkos_launch_compiler k/nvcc_wrapper /usr/bin/c++ "])
def test_kokkos_compiles_cpp_as_cuda(workspace, launcher):
    compiler = "/usr/bin/c++" if launcher else workspace.program("k/nvcc_wrapper")
    workspace.database({"a.cpp": f"{launcher}{compiler} -DA -std=gnu++20 -Wall -arch=sm_86 -c a.cpp"})
    project = workspace.project()
    command = project.command_for(workspace.path("a.cpp"))
    assert project.units.is_unit(workspace.path("a.cpp"))
    assert (command.flags, command.preprocessor, command.nvcc) == (("-std=c++20",), (("-D", "A"),), None)
    assert (command.untrusted, command.dropped_that_may_matter) == ((), [])


def test_clangs_library_does_not_reach_gcc(workspace):
    command = workspace.command("clang++ -x cuda -stdlib=libc++ -c a.cu")
    assert not any("stdlib" in each for each in command.flags)


def test_a_database_in_the_vscode_folder(workspace):
    workspace.database({"a.cu": "nvcc -DA a.cu"}, ".vscode")
    assert workspace.project().command_for(workspace.unit).preprocessor == (("-D", "A"),)


def test_bazels_entry_for_a_header_makes_no_unit(workspace):
    workspace.write("a.cu", '#include "a.cuh"\n')
    workspace.database(dict.fromkeys(["a.cu", "a.cuh"], "clang -xcuda -c a.cu"))
    project, header = workspace.project(), workspace.write("a.cuh")
    assert (project.units.is_unit(header), project.units.includers(header)) == (False, [workspace.unit])
