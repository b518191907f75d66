"""A small process that outlives its parent just long enough to clean up, even after `kill -9`.

It reads `+PID` and `-PID` lines. When its input closes, it kills what is still listed and removes the
folder that its argument names.
"""

import os
import runpy
import shutil
import sys


def main() -> None:
    # By path: this runs without site-packages, to start quickly and stay small.
    kill_group = runpy.run_path(os.path.join(os.path.dirname(__file__), "system.py"))["kill_group"]
    running: set[int] = set()
    for line in sys.stdin:
        (running.add if line[0] == "+" else running.discard)(int(line[1:]))
    for pid in running:
        kill_group(pid)
    shutil.rmtree(sys.argv[1], ignore_errors=True)


if __name__ == "__main__":
    main()
