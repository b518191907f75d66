"""What other platforms differ in, as far as Linux can show it."""

import json
import re
from pathlib import Path

import pytest
from raw import Plain, shown_registers
from rigged import with_mounts

import cuda_lsp

pytestmark = pytest.mark.usefixtures("lean_headers")

POSIX_ONLY = re.compile(
    r"\b(?:import (?:fcntl|grp|pty|pwd|resource|termios)|signal\.SIG(?!INT|TERM|_)|process_group|preexec_fn"
    r"|start_new_session|os\.(?:O_NONBLOCK|fork|get\w*[gu]id|killpg|memfd_create|mkfifo|nice|pread"
    r"|sched_\w+|set\w+|statvfs|uname|wait\w*))"
)


def test_posix_only_calls_are_behind_one_seam():
    package = Path(cuda_lsp.__file__).parent
    users = [file for file in package.rglob("*.py") if POSIX_ONLY.search(file.read_text())]
    assert users == [package / "host/system.py"]


@pytest.mark.mounts
def test_a_windows_build_on_a_drive_mounted_as_under_wsl(start, put, project):
    put("my inc/size.h", "#define SIZE 40\n")
    body = "float a[SIZE]; for (int i = 0; i < SIZE; ++i) a[i] = p[i]; for (float x : a) p[int(x)] = x;"
    file = put("a.cu", f"#include <size.h>\n__global__ void k(float* p) {{ {body} }}\n")
    command = r'"C:\CUDA\bin\nvcc.exe" -I"C:\src\my inc" -arch=sm_86 -Xcompiler=/EHsc -c C:\src\a.cu'
    entry = {"directory": r"C:\src\build", "file": r"C:\src\a.cu", "command": command}
    put("build/compile_commands.json", json.dumps([entry]))
    drive = f"mount -t tmpfs tmpfs /mnt && mkdir -p /mnt/c/src && mount --bind {project} /mnt/c/src"
    editor = start(settings={"archs": []}, launcher=with_mounts(drive))
    editor.open(uri := "file:///mnt/c/src/a.cu", file.read_text())
    editor.idle()
    hint = editor.kernels(uri)[2]
    assert shown_registers(hint) == Plain(file, "sm_86", [f"-I{project}/my inc"]).registers("k")
    assert hint["label"].endswith("sm_86")
