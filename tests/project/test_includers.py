import os


def names(paths):
    return [os.path.basename(path) for path in paths]


def test_units_on_disk(workspace):
    workspace.write("a.cu", '#include "parts/part.cu"\n// #include "b.cu"\n')
    for name in (
        "b.cu",
        "parts/part.cu",
        "build/c.cu",
        "build/CMakeCache.txt",
        "env/c.cu",
        "env/pyvenv.cfg",
        "h.cuh",
    ):
        workspace.write(name)
    project = workspace.project()
    assert names(project.units.contents(str(workspace.root)).units) == ["a.cu", "b.cu"]
    answers = [
        project.units.is_unit(workspace.path(name)) for name in ("b.cu", "new.cu", "parts/part.cu", "h.cuh")
    ]
    assert answers == [True, True, False, False]
    assert names(project.units.includers(workspace.path("parts/part.cu"))) == ["a.cu"]


def test_units_of_a_database(workspace):
    workspace.write("unlisted.cu")
    workspace.database({"a.cu": "nvcc a.cu", "b.cpp": "nvcc -x cu b.cpp", "c.cpp": "g++ -c c.cpp"})
    project = workspace.project()
    assert names(project.units.contents(str(workspace.root)).units) == ["a.cu", "b.cpp"]
    assert project.units.is_unit(workspace.path("b.cpp"))
    assert not project.units.is_unit(workspace.path("c.cpp"))


def test_includes_are_followed_through_headers_and_cycles(workspace):
    header = workspace.write("include/lib/inner.h", '#include "outer.cuh"\n')
    workspace.write("include/lib/outer.cuh", '#include "inner.h"\n')
    workspace.write("src/a.cu", "\ufeff  #  include <lib/outer.cuh>\r\n")
    workspace.write("src/b.cu")
    project = workspace.project()
    assert names(project.units.includers(header)) == ["a.cu"]
    workspace.write("src/b.cu", '#include "../include/lib/inner.h"')
    assert names(project.units.includers(header)) == ["b.cu", "a.cu"]


def test_namesakes_are_told_apart(workspace):
    for folder in ("x", "y"):
        workspace.write(f"{folder}/inc/util.h")
        workspace.write(f"{folder}/{folder}.cu", '#include "util.h"\n#include <math.h>\n')
    assert names(workspace.project().units.includers(workspace.path("y/inc/util.h"))) == ["y.cu"]
    assert workspace.project().units.includers(workspace.write("host/math.h")) == []


def test_a_header_of_host_code_has_no_includer(workspace):
    workspace.write("main.cpp", '#include "host.h"')
    workspace.database({"main.cpp": "g++ main.cpp", "a.cu": "nvcc a.cu"})
    assert workspace.project().units.includers(workspace.write("host.h")) == []


def test_a_unit_that_instantiates_comes_first(workspace):
    header = workspace.write(
        "mul.cuh",
        "template <int N> __global__ void __launch_bounds__(64) mul_kernel() {}\n"
        "template <int N> void mul() { mul_kernel<N><<<1, 1>>>(); }\n"
        "#define ONE(N) \\\n  template void mul<N>()\n"
        "#define BOTH(N) ONE(N); ONE(N + 1)\n"
        "extern ONE(1);\n",
    )
    bodies = {
        "cases/one.cu": "BOTH(1);",
        "cases/plain.cu": "template void mul<7>();",
        "launch.cu": "void f() { mul_kernel<3><<<1, 1>>>(); }",
        "mul.cu": "void g() { mul<1>(); }",
        "caller.cu": "extern template void mul<7>();",
        "idle.cu": "// BOTH(2)",
    }
    for name, body in bodies.items():
        workspace.write(name, f'#include "mul.cuh"\n{body}\n')
    assert names(workspace.project().units.includers(header)) == names(bodies)
