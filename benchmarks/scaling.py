"""The server's own processor time and memory, on an input and on one ten times as large."""

import argparse
import tempfile
from pathlib import Path

import psutil

from benchmarks import generated
from benchmarks.run import settle
from cuda_lsp.backends.toolchain import find_nvcc
from tests.editor import Editor, ServerProcess

SIZES = {"kernels": 100, "instances": 200, "lines": 500, "database entries": 2000}


def measure(kind, count, nvcc):
    """Opens the file, and then changes a tenth of its lines. Start-up and the compilers are left out."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        file = folder / "a.cu"
        if kind == "database entries":
            (folder / "compile_commands.json").write_text(generated.database(folder, count))
        file.write_text(
            generated.kernels(1) if kind == "database entries" else getattr(generated, kind)(count)
        )
        process = ServerProcess(folder, {"CUDA_LSP_CACHE": name})
        with Editor(folder, {"nvcc": nvcc, "archs": ["sm_86"]}, server=process) as editor:
            server = psutil.Process(editor.process.pid)
            seconds, memory = sum(server.cpu_times()[:2]), server.memory_info().rss
            editor.open(file)
            editor.idle()
            settle(editor)
            lines = editor.texts[file].split("\n")
            lines[::10] = [line.replace("(p", "((p)").replace("p[N]", "p[N * 2]") for line in lines[::10]]
            editor.edit(file, "\n".join(lines))
            editor.hints(file)
            editor.idle()
            settle(editor)
            assert editor.status(file)["state"] == "current", editor.status(file)
            return sum(server.cpu_times()[:2]) - seconds, (server.memory_info().rss - memory) / 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nvcc")
    nvcc = find_nvcc(parser.parse_args().nvcc)[0]
    print("| Input | Sizes | Time | Memory |\n|---|---|---|---|")
    for kind, count in SIZES.items():
        small, large = measure(kind, count, nvcc), measure(kind, count * 10, nvcc)
        time = f"{small[0]:.2f} to {large[0]:.2f} s, {large[0] / small[0]:.1f}x"
        memory = f"{small[1]:.0f} to {large[1]:.0f} MB, {large[1] / small[1]:.1f}x"
        print(f"| {kind.capitalize()} | {count:,} and {count * 10:,} | {time} | {memory} |", flush=True)


if __name__ == "__main__":
    main()
