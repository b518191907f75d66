"""Expected figures, straight from nvcc and nvdisasm. Nothing here uses the product's parsers."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

from build_systems import wheel_nvcc

FIXTURES = Path(__file__).parent.parent / "fixtures"
TOOLKIT = Path(os.environ.get("CUDA_LSP_TEST_TOOLKIT") or wheel_nvcc().parent.parent).absolute()
NVCC = TOOLKIT / "bin/nvcc"
ARCH = "sm_80"  # where any will do: nvdisasm takes twice as long to start for sm_90
SIZED = "__global__ void k(int* p) { __shared__ int s[SIZE]; s[*p] = 1; __syncthreads(); *p = s[1]; }\n"
FIELDS = ("registers", "stack", "spill_stores", "spill_loads", "smem", "barriers")
_ENTRY = re.compile(
    r"Function properties for (\S+)\n\s*(\d+) bytes stack frame, (-?\d+) bytes spill stores, "
    r"(-?\d+) bytes spill loads\n.*Used (\d+) registers(.*)"
)


def figures_in(log):
    def field(pattern, text):
        return int((re.search(pattern, text) or [0, 0])[1])

    return {
        symbol: dict(
            zip(
                FIELDS,
                (
                    int(registers),
                    int(stack),
                    int(stores),
                    int(loads),
                    field(r"(\d+) bytes smem", rest),
                    field(r"used (\d+) barriers", rest),
                ),
                strict=True,
            )
        )
        for symbol, stack, stores, loads, registers, rest in _ENTRY.findall(log)
    }


class Plain:
    """One run of plain nvcc."""

    def __init__(self, file, arch=ARCH, flags=(), *, disassemble=False):
        self._run(file, arch, ["-cubin", f"-arch={arch}", *flags], disassemble, cwd=None)

    @classmethod
    def of_build(cls, file, arch, flags, *, disassemble=False):
        """The figures for one architecture of a command that names its own, and runs beside the file."""
        plain = cls.__new__(cls)
        plain._run(file.name, arch, ["-fatbin", *flags], disassemble, cwd=file.parent)
        return plain

    def _run(self, file, arch, flags, disassemble, cwd):
        with tempfile.TemporaryDirectory() as folder:
            output = [
                "--keep",
                "--keep-dir",
                folder,
                "-o",
                Path(folder, "out.cubin" if "-cubin" in flags else "out"),
            ]
            command = [NVCC, "-Xptxas", "-v", *flags, file, *output]
            done = subprocess.run(
                command, cwd=cwd, capture_output=True, text=True, errors="replace", check=False
            )
            self.failed, self.log = done.returncode != 0, done.stderr
            entries = self.log.split("Compiling entry function")
            self.kernels = figures_in("".join(each for each in entries if f"for '{arch}'" in each))
            if disassemble and not self.failed:
                cubins = [*Path(folder).glob(f"*_{arch[3:]}.cubin"), *Path(folder).glob("*.cubin")]
                listing = subprocess.check_output(
                    [wheel_nvcc().with_name("nvdisasm"), "-c", cubins[0]], text=True
                )
                parts = re.split(r"\.section\t\.text\.(\S+?),", listing)
                self.sass = {
                    symbol: re.findall(r"/\*[0-9a-f]{4,}\*/ +(.*?) *;", text)
                    for symbol, text in zip(parts[1::2], parts[2::2], strict=True)
                }

    def registers(self, name):
        return next(figures["registers"] for symbol, figures in self.kernels.items() if name in symbol)


def figures_of(report):
    return {kernel["mangled"]: {name: kernel[name] for name in FIELDS} for kernel in report["kernels"]}


def shown_registers(hint):
    return int(re.match(r"~?(\d+) regs", hint["label"])[1])
