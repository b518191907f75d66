"""Times the real server over stdio, and the command line, against plain nvcc on the same text."""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from functools import cached_property
from pathlib import Path

import psutil

from cuda_lsp.backends.toolchain import find_nvcc
from cuda_lsp.project.sources import sources_under
from cuda_lsp.syntax.outline import Outline
from tests.editor import Editor, ServerProcess

HERE = Path(__file__).parent
INPUTS = ("ordinary.cu", "instances.cu", "first_header.cuh")


class Bench:
    """Works on a copy of the sources in the file's folder. The original stays on the include path."""

    def __init__(self, original, folder, args):
        self.args, self.folder = args, folder
        unit = args.unit.resolve() if args.unit else original.with_suffix(".cu")
        top = Path(os.path.commonpath([original.parent, unit.parent]))
        for source in sources_under(str(top), 200):
            (copy := folder / os.path.relpath(source, top)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)
        self.file, self.unit = folder / original.relative_to(top), folder / unit.relative_to(top)
        self.flags = [f"-I{folder}", f"-I{top}", *args.flags]
        self.nvcc = find_nvcc(args.nvcc)[0]
        self.settings = {"nvcc": self.nvcc, "archs": [args.arch], "flags": self.flags}
        self.ratios, self.seconds, self.notes = defaultdict(list), defaultdict(list), {}

    def record(self, work, seconds, baseline):
        self.seconds[work].append((seconds, baseline))
        self.ratios[work].append(baseline / seconds)

    def plain(self):
        command = [self.nvcc, "-cubin", f"-arch={self.args.arch}", "-lineinfo", "-Xptxas", "-v", *self.flags]
        return timed([*command, self.unit, "-o", self.folder / "out.cubin"])

    @cached_property
    def baseline(self):
        """Taken before the server starts, so that no background work slows it."""
        return statistics.median(self.plain() for _ in range(self.args.baseline_runs))

    @cached_property
    def cuxray(self):
        """Its time on one cubin, or nothing where it was not given."""
        tools = os.environ | {"CUXRAY_NO_FETCH": "1"}
        command = [self.args.cuxray, "report", "--no-cache", self.folder / "out.cubin"]
        return timed(command, tools) if self.args.cuxray else None

    def empty_cache(self):
        return {"CUDA_LSP_CACHE": tempfile.mkdtemp(dir=self.folder)}

    def editor(self):
        return Editor(self.folder, self.settings, server=ServerProcess(self.folder, self.empty_cache()))

    def run(self):
        _ = self.baseline, self.cuxray
        for _ in range(self.args.cold_runs - 1):
            with self.editor() as editor:
                self.first_open(editor)
        with self.editor() as editor:
            self.first_open(editor)
            kernels = editor.command("kernels", self.file)
            named = [each for each in kernels if self.args.kernel in (None, each["name"].split("<")[0])]
            self.line = max(named, key=lambda each: (each["instances"], each["registers"]))["line"] + 1
            if self.args.instance:
                editor.command("selectInstance", self.file, line=self.line - 1, instance=self.args.instance)
            editor.actions(self.file, self.line)  # as an editor does where the cursor rests
            settle(editor)
            self.notes["Kernels"] = sum(each["instances"] for each in kernels)
            for _ in range(self.args.runs):
                self.edit(editor)
            for _ in range(max(1, self.args.runs // 2)):
                self.bursts(editor)
            if not self.args.edits_only:
                self.without_compiling(editor)
                self.requests_during_a_compile(editor)
            status = Path(f"/proc/{editor.process.pid}/status").read_text()
            self.notes["Server memory, peak"] = f"{int(status.split('VmHWM:')[1].split()[0]) // 1024} MB"
        if not self.args.edits_only:
            self.reports()
        if self.args.nvim:
            self.edits_in_neovim()
        if self.args.vscode:
            self.edits_in_vscode()

    def reports(self):
        command = [sys.executable, "-m", "cuda_lsp", "report", "--nvcc", self.nvcc, "--arch", self.args.arch]
        command, environment = [*command, self.unit, "--", *self.flags], os.environ | self.empty_cache()
        self.against_both("`report`, cold", timed(command, environment), self.baseline)
        for _ in range(3):
            self.record("`report`, cached", timed(command, environment), self.baseline)

    def in_an_editor(self, command, statements):
        """The rows of seconds that the editor's script prints."""
        outline = Outline(self.file.read_text(errors="replace"))
        given = {
            "plugin": str(HERE.parent / "editors/nvim"),
            "server": [sys.executable, "-P", "-m", "cuda_lsp"],
            "settings": self.settings,
            "file": str(self.file),
            "line": self.line,
            "body": outline.position_at(outline.definition_at(self.line).body + 1),
            "statements": statements,
            "pause": min(self.baseline, 10) + 5,
        }
        environment = os.environ | self.empty_cache() | {"CUDA_LSP_BENCH": json.dumps(given)}
        printed = subprocess.check_output(command, cwd=self.folder, env=environment, text=True)
        return [list(map(float, row.split())) for row in printed.splitlines()]

    def edits_in_neovim(self):
        command = [self.args.nvim, "--clean", "-n", "--headless", "-l", HERE / "neovim.lua"]
        for (seconds,) in self.in_an_editor(command, [unseen_statement() for _ in range(self.args.runs)]):
            self.record("Edit: exact hint, in Neovim", seconds, self.baseline)

    def edits_in_vscode(self):
        """Only what is drawn can be watched there, so each edit must change the hint."""
        statements = [
            f"__shared__ volatile char grown{number}[512]; grown{number}[threadIdx.x] = 1;"
            for number in range(self.args.runs)
        ]
        for fresh, exact in self.in_an_editor(["node", HERE.parent / "editors/tests/timing.ts"], statements):
            self.record("Edit: first fresh hint, in VS Code", fresh, self.baseline)
            self.record("Edit: exact hint, in VS Code", exact, self.baseline)

    def against_both(self, work, seconds, plain):
        if (other := self.cuxray) is None:
            self.record(f"{work}, against nvcc alone", seconds, plain)
        else:
            self.record(f"{work}, against nvcc and cuxray", seconds, plain + other)

    def first_open(self, editor):
        baseline, start = self.baseline, time.perf_counter()
        editor.open(self.file)
        if self.unit != self.file:
            editor.command("selectUnit", self.file, unit=str(self.unit))
        editor.until(lambda: editor.kernels(self.file) or failure(editor))
        self.record("First open: kernel hint", time.perf_counter() - start, baseline)
        if self.args.open_unit:
            editor.open(self.unit)
        settle(editor)

    def state(self, editor):
        failure(editor)
        return editor.kernels(self.file)[self.line]["data"]["state"]

    def submit(self, editor, text):
        start = time.perf_counter()
        editor.edit(self.file, text)
        editor.save(self.file)
        return start

    def unseen_text(self, editor):
        """One more statement at the top of the kernel, which also moves every line below."""
        text = editor.texts[self.file].replace("\r\n", "\n")
        body = Outline(text).definition_at(self.line).body + 1
        return f"{text[:body]}\n{unseen_statement()}{text[body:]}"

    def edit(self, editor):
        self.previous = editor.texts[self.file]
        start, moments = self.submit(editor, self.unseen_text(editor)), []
        for condition in (
            lambda: self.state(editor) != "stale",
            lambda: self.state(editor) == "exact",
            lambda: not any(label.startswith("~") for label in editor.labels(self.file).values()),
        ):
            editor.until(condition)
            moments.append(time.perf_counter() - start)
        settle(editor)
        baseline = self.baseline
        self.record("Edit: first fresh hint", moments[0], baseline)
        self.record("Edit: exact hint", moments[1], baseline)
        self.against_both("Edit: line hints", moments[2], baseline)

    def bursts(self, editor):
        """A second edit, one second after the first one's hint."""
        baseline = self.baseline
        for work, states in (("first fresh hint", ("preview", "exact")), ("exact hint", ("exact",))):
            for pause in (1, 0):
                start = self.submit(editor, self.unseen_text(editor))
                editor.until(lambda states=states: self.state(editor) in states)
                seconds = time.perf_counter() - start
                time.sleep(pause)
            self.record(f"Second edit: {work}", seconds, baseline)
            settle(editor)

    def without_compiling(self, editor):
        baseline = self.baseline
        edited = editor.texts[self.file]
        lines = edited.split("\n")

        def measure(work, start):
            editor.until(lambda: editor.kernels(self.file) and self.state(editor) == "exact")
            self.record(work, time.perf_counter() - start, baseline)
            settle(editor)

        for number in range(3):
            lines.insert(
                self.line + edited.split("\n", self.line - 1)[-1].partition("{")[0].count("\n"),
                f"// {number}",
            )
            measure("Comment edit", self.submit(editor, "\n".join(lines)))
        for text in (self.previous, edited, self.previous):
            measure("Undo", self.submit(editor, text))
        for _ in range(3):
            editor.close(self.file)
            start = time.perf_counter()
            editor.open(self.file)
            measure("Reopening", start)

    def requests_during_a_compile(self, editor):
        self.submit(editor, self.unseen_text(editor))
        done = editor.send_request("workspace/executeCommand", {"command": "cudaLsp.idle", "arguments": [{}]})
        times = []
        while not done.done():
            for request in (lambda: editor.hints(self.file), lambda: editor.hover(self.file, self.line)):
                start = time.perf_counter()
                request()
                times.append(time.perf_counter() - start)
            time.sleep(0.02)
        self.notes["Requests during a compile, p99"] = (
            f"{statistics.quantiles(times, n=100, method='inclusive')[-1] * 1000:.0f} ms"
        )

    def print(self):
        print(f"\n### {self.file.name}\n\n| Work | cuda-lsp | Baseline | Ratio |\n|---|---|---|---|")
        for work, pairs in self.seconds.items():
            ours, baseline = map(statistics.median, zip(*pairs, strict=True))
            print(
                f"| {work} | {ours:.3f} s | {baseline:.2f} s | {statistics.median(self.ratios[work]):.2f}x |"
            )
        print("".join(f"\n{name}: {value}." for name, value in self.notes.items()), flush=True)


def unseen_statement():
    return f"  if (clock() == {random.randrange(1 << 30)}) __trap();"


def timed(command, environment=None):
    start = time.perf_counter()
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stderr[-2000:]}")
    return time.perf_counter() - start


def failure(editor):
    if problem := next((each["message"] for each in editor.sent("cudaLsp/status")[-1:]), None):
        sys.exit(problem)


def settle(editor):
    """Waits until the compilers are primed, as they are while a person thinks. An audit may go on."""
    server, before = psutil.Process(editor.process.pid), None
    editor.until(lambda: editor.sent("cudaLsp/status")[-1]["state"] != "compiling")
    while True:
        try:
            urgent = (each for each in server.children(recursive=True) if each.nice() == server.nice())
            used = sum(sum(each.cpu_times()[:2]) for each in [server, *urgent])
        except psutil.NoSuchProcess:
            continue
        if before is not None and abs(used - before) < 0.025:
            return
        before = used
        time.sleep(0.5)


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Flags after -- go to nvcc.")
    parser.add_argument("files", nargs="*", type=Path, default=[HERE / "inputs" / name for name in INPUTS])
    parser.add_argument("--arch", default="sm_86")
    parser.add_argument("--nvcc")
    parser.add_argument("--unit", type=Path, help="for a header; by default the .cu file of its name")
    parser.add_argument("--open-unit", action="store_true", help="keeps the header's unit open too")
    parser.add_argument("--edits-only", action="store_true")
    parser.add_argument("--kernel", help="the one to edit; by default the one with most instances")
    parser.add_argument("--instance", help="its instance to show; by default the worst")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--baseline-runs", type=int, default=3)
    parser.add_argument("--cold-runs", type=int, default=3)
    parser.add_argument(
        "--cuxray", metavar="PATH", help="adds its time to the baseline; set CUXRAY_TOOLCHAIN"
    )
    parser.add_argument("--nvim", metavar="PATH", help="also times edits in this Neovim")
    parser.add_argument(
        "--vscode", action="store_true", help="also times edits there; needs make test-editors"
    )
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    args = parser.parse_args(sys.argv[1:split])
    args.flags = sys.argv[split + 1 :]
    for file in args.files:
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(file.resolve(), Path(folder).resolve(), args)
            bench.run()
            bench.print()


if __name__ == "__main__":
    main()
