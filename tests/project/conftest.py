import json
import shlex
import subprocess
from pathlib import Path

import pytest
from build_systems import wheel_nvcc

from cuda_lsp.model.command import Command
from cuda_lsp.project.project import Project
from cuda_lsp.project.trust import Trust
from cuda_lsp.settings import Settings


class Workspace:
    """A project folder to fill, with room beside it for what lies outside."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.unit = str(root / "a.cu")
        root.mkdir(exist_ok=True)

    def path(self, name: str) -> str:
        return str((self.root / name).resolve())

    def write(self, name: str, content: str | bytes = "") -> str:
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path.resolve())

    def program(self, name: str) -> str:
        """A program that leaves a marker if it runs."""
        path = self.write(name, f"#!/bin/sh\ntouch {shlex.quote(str(self.marker))}\n")
        Path(path).chmod(0o755)
        return path

    @property
    def marker(self) -> Path:
        return self.root.parent / "ran"

    def database(self, commands: dict[str, str | list[str]], folder: str = "build") -> str:
        entries = [
            {"directory": str(self.root), "file": file, "command" if isinstance(c, str) else "arguments": c}
            for file, c in commands.items()
        ]
        return self.write(f"{folder}/compile_commands.json", json.dumps(entries))

    def project(self, **settings: object) -> Project:
        return Project([str(self.root)], Settings().updated(settings)[0], Trust())

    def command(self, build: str | list[str], **settings: object) -> Command:
        """The command for a unit whose database entry is `build`."""
        self.database({"a.cu": build})
        return self.project(**settings).command_for(self.unit)


@pytest.fixture
def workspace(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Workspace:
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    for name in ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN"):
        monkeypatch.delenv(name, raising=False)
    return Workspace(tmp_path.resolve() / "project")


@pytest.fixture
def run_nvcc(tmp_path: Path):
    """Compiles a Command as its contract says, and returns what nvcc printed."""

    def run(command: Command, *extra: str) -> str:
        scratch = tmp_path / "scratch"
        scratch.mkdir(exist_ok=True)
        words = (word for pair in command.preprocessor for word in pair)
        (scratch / "host.rsp").write_text(" ".join("".join(f"\\{c}" for c in word) for word in words))
        arguments = [command.nvcc or str(wheel_nvcc()), *command.flags, "-Xcompiler", "@host.rsp"]
        arguments += ["-ccbin", command.host_compiler] if command.host_compiler else []
        arguments += [f"-gencode=arch={t.virtual},code={t.real}" for t in command.targets[:1]]
        arguments += ["-x", "cu", "-cubin", "-Xptxas=-v", *extra, command.unit]
        done = subprocess.run(arguments, cwd=scratch, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stderr

    return run
