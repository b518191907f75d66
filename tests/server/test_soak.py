"""Random work on many files. CUDA_LSP_SOAK_STEPS=2000 makes it the long run."""

import os
import random
from typing import NamedTuple

import psutil
import pytest
from raw import Plain
from rigged import descendants, eventually

pytestmark = pytest.mark.usefixtures("lean_headers")

STEPS = int(os.environ.get("CUDA_LSP_SOAK_STEPS", "120"))
IS_LONG = STEPS >= 1000
FILES = 20 if IS_LONG else 4
TYPO = " oops"
HEADER = "__device__ inline float scaled(float x) {{ return x * {}; }}\n"
UNIT = """\
#include "shared.cuh"
__global__ void k(float* p) {{
  __shared__ float s[{size}];{typo}
  float a[{size}];
  for (int i = 0; i < {size}; ++i) a[i] = s[i] = scaled(p[i * {stride}]);
  __syncthreads();
  for (int i = 0; i < {size}; ++i) p[i * 9] = a[i] + s[threadIdx.x];
}}
"""


class Resources(NamedTuple):
    memory: int
    threads: int
    descriptors: int
    temporary_files: int


class User:
    def __init__(self, editor, put):
        self.editor, self.rng, self.requests = editor, random.Random(7), []
        self.header = put("shared.cuh", HEADER.format(2))
        self.units = [put(f"k{number}.cu", self.some_text(None)) for number in range(FILES)]

    def some_text(self, file):
        rng = self.rng
        if file == self.header:
            return HEADER.format(rng.randrange(99))
        typo = TYPO if rng.random() < 0.15 else ""
        text = UNIT.format(size=rng.randrange(2, 40), stride=rng.randrange(1, 9), typo=typo)
        return "// note\n" * rng.randrange(3) + text

    def step(self):
        editor, action = self.editor, self.rng.random()
        file = self.header if self.rng.random() < 0.04 else self.rng.choice(self.units)
        if file not in editor.texts:
            editor.open(file)
        elif action < 0.6:
            editor.edit(file, self.some_text(file))
        elif action < 0.8:
            editor.save(file)
        elif action < 0.97:
            editor.close(file)
        else:
            self.header.write_text(self.some_text(self.header))
        self.look_at(file)

    def look_at(self, file):
        editor, position = self.editor, {"line": self.rng.randrange(12), "character": 3}
        place = {"textDocument": {"uri": file.as_uri()}, "position": position}
        self.requests.append(editor.send_request("textDocument/hover", place))
        editor.hints(file)
        if file in editor.texts and self.rng.random() < 0.08:
            editor.until(lambda: editor.status(file)["state"] in ("current", "failed"))

    def mend_and_save_all(self):
        for file in [self.header, *self.units]:
            if file not in self.editor.texts:
                self.editor.open(file)
            self.editor.edit(file, self.editor.texts[file].replace(TYPO, ""))
            self.editor.save(file)
        self.editor.idle()


def resources(editor):
    """With nothing open, so that two moments can be compared."""
    for file in list(editor.texts):
        editor.close(file)
    editor.idle()
    eventually(lambda: len(descendants(editor)) == 1)  # the process that cleans up after a kill
    server = psutil.Process(editor.process.pid)
    files = sum(len(names) for _, _, names in os.walk(os.environ["TMPDIR"]))
    return Resources(server.memory_info().rss, server.num_threads(), server.num_fds(), files)


@pytest.mark.long
def test_soak(start, put, request):
    if not IS_LONG:
        request.getfixturevalue("figures_only")
    editor = start(stdio=IS_LONG)
    user = User(editor, put)
    for _ in range(STEPS // 3):
        user.step()
    early = resources(editor)
    for _ in range(STEPS - STEPS // 3):
        user.step()

    user.mend_and_save_all()
    for file in user.units:
        (shown,), (plain,) = editor.command("kernels", file), Plain(file).kernels.values()
        assert shown["state"] == "exact"
        assert all(shown[name] == plain[name] for name in ("registers", "stack", "smem"))
    assert all(request.done() and not request.exception() for request in user.requests)
    assert editor.messages == []

    def has_not_grown():
        now = resources(editor)
        pool = min(32, os.cpu_count() + 4)  # it fills on demand
        few_threads = now.threads <= early.threads + pool
        return few_threads and now.descriptors <= early.descriptors and now.temporary_files <= 1 and now

    late = eventually(has_not_grown)
    print(f"early {early}, late {late}")
    assert late.memory < early.memory * 1.3
