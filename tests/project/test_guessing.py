"""A fresh clone gives figures with nothing run, and an error names its true cause."""

import json
import tomllib

import pytest
from editor import applied
from raw import ARCH, TOOLKIT, Plain, figures_of

pytestmark = pytest.mark.usefixtures("figures_only")

KERNEL = "__global__ void k(int* p) { __shared__ int s[SIZE]; s[*p] = 1; __syncthreads(); *p = s[1]; }\n"
INCLUDING = '#include "lib/size.h"\n' + KERNEL


def smem(found):
    return [each["smem"] for each in found["kernels"]]


def list_in_a_database(put, project):
    entry = {"directory": str(project), "file": "a.cu", "command": "nvcc -arch=sm_90 -c a.cu"}
    put("compile_commands.json", json.dumps([entry]))


@pytest.fixture(autouse=True)
def repository(put, monkeypatch):
    put(".git/HEAD", "")
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)


def test_headers_are_found_one_after_another_and_remembered(cli, report, put, project):
    put("include/lib/size.h", "#include <base.h>\n#define SIZE (BASE * 2)\n")
    put("third party/base.h", "#define BASE 5\n")
    file = put("src/a.cu", INCLUDING)
    found = report(file)
    assert (
        figures_of(found) == Plain(file, flags=[f"-I{project}/include", f"-I{project}/third party"]).kernels
    )
    assert found["notes"] == [f"These flags are guessed: -I{project}/include '-I{project}/third party'."]
    file.write_text(INCLUDING + "// changed\n")
    assert cli("report", file, "--arch", ARCH, "--verbose").stderr.count("(command)") == 1

    (project / "third party").rename(project / "vendor")
    assert report(file)["notes"] == [f"These flags are guessed: -I{project}/include -I{project}/vendor."]


def test_two_headers_of_one_name_are_no_guess(start, put):
    put("cpu/lib/size.h", "#define SIZE 3\n")
    put("gpu/lib/size.h", "#define SIZE 4\n")
    config = put(".cuda-lsp.toml", '# ours\nflags = ["-O3"]  # kept\n\n[[files]]\nglob = "x"\n')
    file = put("a.cu", INCLUDING)
    editor = start(file)
    assert (editor.kernels(file), editor.codes(file)) == ({}, [(1, "compile")])
    fixed = applied(config.read_text(), editor.actions(file, 1)["Add -Igpu to .cuda-lsp.toml"])
    assert fixed == config.read_text().replace('"-O3"', '"-O3", "-Igpu"')
    config.write_text(fixed)
    assert "16 B smem" in editor.until(lambda: editor.kernels(file))[2]["label"]


def test_a_build_that_lists_the_file_has_the_last_word(start, put, project):
    put("include/lib/size.h", "#define SIZE 3\n")
    list_in_a_database(put, project)
    file = put("a.cu", INCLUDING)
    editor = start(file)
    assert f"It needs -I{project}/include." in editor.diagnostics(file)[0]["message"]
    creation, change = editor.actions(file, 1)["Add -Iinclude to .cuda-lsp.toml"]["edit"]["documentChanges"]
    assert creation["uri"] == (project / ".cuda-lsp.toml").as_uri()
    assert tomllib.loads(change["edits"][0]["newText"]) == {"flags": ["-Iinclude"]}
    assert not (project / ".cuda-lsp.toml").exists()


def test_the_editor_says_that_flags_are_guessed(start, put):
    put("include/lib/size.h", "#define SIZE 3\n")
    file = put("a.cu", INCLUDING)
    editor = start(file)
    assert "guessed flags" in [each["title"] for each in editor.lenses(file)]
    assert "Keep the guessed flags in .cuda-lsp.toml" in editor.actions(file, 2)
    editor.replace(file, "s[SIZE]", "s[SIZE * 2]")
    editor.idle()
    assert "24 B smem" in editor.labels(file)[2]


@pytest.mark.parametrize(
    ("text", "flag"),
    [
        ("template <class T> concept Any = true;\n#define SIZE 2\n", "-std=c++20"),
        ('#if __cplusplus < 202002\n#error "C++20 is required"\n#endif\n#define SIZE 2\n', "-std=c++20"),
        (
            "constexpr int two(int) { return 2; }\n"
            "__device__ int f(int x) { return two(x); }\n#define SIZE 2\n",
            "--expt-relaxed-constexpr",
        ),
    ],
)
def test_an_error_names_its_cure(report, put, text, flag):
    found = report(put("a.cu", text + KERNEL))
    assert (smem(found), found["notes"]) == ([8], [f"These flags are guessed: {flag}."])


@pytest.mark.long
def test_an_extended_lambda(report, put, monkeypatch):
    monkeypatch.delenv("NVCC_APPEND_FLAGS")
    text = "template <class F> __global__ void k(F f) { f(); }\n"
    text += "void run(int* p) { k<<<1, 1>>>([=] __device__ { *p = 1; }); }\n"
    assert report(put("a.cu", text))["notes"] == ["These flags are guessed: --extended-lambda."]


def test_an_architecture_is_guessed_only_where_none_is_chosen(report, put):
    file = put("a.cu", '__global__ void k() { asm volatile("wgmma.fence.sync.aligned;"); }\n')
    assert [each["arch"] for each in report(file, None)["kernels"]] == ["sm_90a"]
    assert "It needs -arch=sm_90a." in report(file, "sm_90", status=2)["errors"][0]


def test_a_guess_that_does_not_help_is_dropped(report, put):
    file = put("a.cu", "#error Not with C++20 either\n")
    assert report(file, status=2)["errors"]
    assert report(put("a.cu", "#define SIZE 1\n" + KERNEL))["notes"] == []


def test_headers_of_the_projects_environment_are_found_without_running_it(report, put, project):
    site = ".venv/lib/python3.12/site-packages"
    put(".venv/pyvenv.cfg", f"home = {project.parent}/python/bin\n")
    put(".venv/bin/python", f"#!/bin/sh\ntouch {project}/ran\n").chmod(0o755)
    put("../python/include/python3.12/Python.h", "#define FROM_PYTHON 3\n")
    put(f"{site}/torch/include/torch/extension.h", "#include <torch/all.h>\n#include <Python.h>\n")
    put(f"{site}/torch/include/torch/csrc/api/include/torch/all.h", "#include <cublas_v2.h>\n")
    put(
        f"{site}/nvidia/cublas/include/cublas_v2.h",
        "#define SIZE (FROM_PYTHON + __CUDA_NO_HALF_OPERATORS__)\n",
    )
    assert smem(report(put("csrc/a.cu", "#include <torch/extension.h>\n" + KERNEL))) == [16]
    assert not (project / "ran").exists()


def test_a_missing_header_has_its_true_cause(report, put, project, monkeypatch, tmp_path):
    def error(header):
        return report(put("a.cu", f"#include <{header}>\n"), status=2)["errors"][0]

    put(".gitmodules", '[submodule "a"]\n\tpath = extern/fmt\r\n[submodule "b"]\n\tpath = extern/glm\n')
    (project / "extern/glm").mkdir(parents=True)
    assert "The submodule extern/glm is empty" in error("glm/glm.hpp")
    assert "which no Python environment" in error("pybind11/absent.h")
    assert "NVIDIA's cublas library, which no toolkit here has" in error("cublas_other.h")
    put("../other/include/cublas_other.h", "")
    other = put("../other/bin/nvcc", "#!/bin/sh\n")
    other.chmod(0o755)
    monkeypatch.setenv("CUDA_PATH", str(tmp_path / "other"))
    assert f"that of {other.resolve()} has it" in error("cublas_other.h")
    assert TOOLKIT not in other.parents


def test_doctor_compiles_the_file_for_each_architecture(cli, put, start):
    file = put("a.cu", "#if __CUDA_ARCH__ < 900\n#error too old\n#endif\n__global__ void k() {}\n")
    assert "No problem found" in cli("doctor", file, "--arch", "sm_90").stdout
    assert "too old (sm_80)" in cli("doctor", file, "--arch", "sm_90,sm_80", status=2).stdout
    assert "does not support sm_52" in cli("doctor", file, "--arch", "sm_90,sm_52", status=2).stdout
    assert "--fast-maths" in cli("doctor", file, "--arch", "sm_90", "--", "--fast-maths", status=2).stdout
    assert "To fix: The setting jobs" in start(file, settings={"jobs": "many"}).command("doctor", file)
