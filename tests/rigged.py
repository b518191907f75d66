"""The real toolkit behind scripts that count its steps or make them misbehave, for scheduling and faults."""

import os
import shutil
import time

import psutil
from build_systems import wheel_nvcc
from editor import PATIENCE

_SCRIPT = """\
#!/bin/sh
echo $$ >> {folder}/{name}.started
[ -f {folder}/{name}.fault ] && . {folder}/{name}.fault
{real} "$@"
status=$?
echo $$ >> {folder}/{name}.ended
exit $status
"""


class RiggedToolkit:
    def __init__(self, folder):
        self.folder = folder
        real = wheel_nvcc().parent.parent
        (folder / "bin").mkdir(parents=True)
        (folder / "nvvm/bin").mkdir(parents=True)
        for name in ("include", "lib", "nvvm/libdevice", "bin/crt", "bin/nvcc.profile"):
            (folder / name).symlink_to(real / name)
        shutil.copy(real / "bin/nvcc", folder / "bin/nvcc")  # it finds the rest from its own place
        for step in ("nvvm/bin/cicc", "bin/cudafe++", "bin/ptxas", "bin/nvdisasm"):
            script = folder / step
            script.write_text(_SCRIPT.format(folder=folder, name=script.name, real=real / step))
            script.chmod(0o755)

    def fault(self, tool, shell):
        """Runs the shell text before the tool. None makes the tool well again."""
        path = self.folder / f"{tool}.fault"
        if shell is None:
            path.unlink()
        else:
            path.write_text(shell + "\n")

    def pids(self, tool, event="started"):
        path = self.folder / f"{tool}.{event}"
        return list(map(int, path.read_text().split())) if path.exists() else []

    def runs(self):
        return {tool: len(self.pids(tool, "ended")) for tool in ("cicc", "ptxas", "nvdisasm")}


def with_mounts(shell):
    """A launcher. What the shell text mounts is seen only by the program that it then runs."""
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    return ["unshare", *as_root, "--mount", "sh", "-c", f'{shell} && exec "$@"', "sh"]


def eventually(condition):
    """For what the server does not announce: processes and files."""
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def descendants(editor, name=None):
    found = []
    for process in psutil.Process(editor.process.pid).children(recursive=True):
        try:
            if is_alive(process) and name in (None, process.name()):
                found.append(process)
        except psutil.NoSuchProcess:
            continue
    return found
