"""A small process that cleans up after a parent that could not, even after `kill -9`.

It reads `+PID` and `-PID` lines. When its input closes, it kills what is still listed and removes the folder
that its argument names. A parent that ends well kills it before that, so it imports nothing until then.
"""

import sys
lazy import os
lazy import runpy
lazy import shutil


def main() -> None:
    running: set[int] = set()
    for line in sys.stdin:
        (running.add if line[0] == "+" else running.discard)(int(line[1:]))
    # By path: this runs without site-packages, to start quickly and stay small.
    kill_group = runpy.run_path(os.path.join(os.path.dirname(__file__), "system.py"))["kill_group"]
    for pid in running:
        kill_group(pid)
    shutil.rmtree(sys.argv[1], ignore_errors=True)


if __name__ == "__main__":
    main()
