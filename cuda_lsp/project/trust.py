"""The user's answers about compilers inside a workspace. They are kept where no project can write them."""

import json
import os
import threading

import msgspec
lazy import platformdirs

from cuda_lsp.host.files import read_text, write_whole


class Trust:
    def __init__(self) -> None:
        self._lock = threading.Lock()

    @property
    def path(self) -> str:
        return os.path.join(platformdirs.user_state_dir("cuda-lsp"), "trusted-compilers.json")

    def decision(self, compiler: str) -> bool | None:
        """None until the user has answered."""
        return self._answers().get(compiler)

    def record(self, compiler: str, trusted: bool) -> None:
        with self._lock:
            write_whole(self.path, json.dumps(self._answers() | {compiler: trusted}, indent=2).encode())

    def _answers(self) -> dict[str, bool]:
        # Read each time, since another server may have asked. A damaged file trusts nothing.
        try:
            return msgspec.json.decode(read_text(self.path), type=dict[str, bool])
        except OSError, msgspec.DecodeError:
            return {}
