"""A minimal editor that drives the real server. The tests and the benchmarks share it."""

import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import Future
from pathlib import Path

lazy from cuda_lsp.lsp.server import run_server

PATIENCE = int(os.environ.get("CUDA_LSP_TEST_PATIENCE", "120"))  # seconds
CAPABILITIES = {
    "workspace": {"inlayHint": {"refreshSupport": True}, "codeLens": {"refreshSupport": True}},
    "window": {"workDoneProgress": True, "showDocument": {"support": True}},
}


class ServerError(Exception):
    pass


def uri_of(file):
    return file if isinstance(file, str) else Path(file).as_uri()


class ServerProcess(subprocess.Popen):
    """Over real stdio, as an editor starts it."""

    def __init__(self, root, env=None, launcher=()):
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        super().__init__(
            [*launcher, sys.executable, "-P", "-m", "cuda_lsp", "--stdio"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            cwd=root,
            env=os.environ | (env or {}),
        )

    @property
    def log(self):
        return os.pread(self._log.fileno(), 1 << 20, 0).decode()


class ServerThread:
    """The same server in this process, which saves its start and lets a test replace its parts."""

    pid, log = os.getpid(), ""

    def __init__(self):
        (requests, stdin), (stdout, replies) = os.pipe(), os.pipe()
        self.stdin, self.stdout = os.fdopen(stdin, "wb"), os.fdopen(stdout, "rb")
        self._status = Future()

        def serve():
            with os.fdopen(requests, "rb") as incoming, os.fdopen(replies, "wb") as outgoing:
                self._status.set_result(run_server(incoming, outgoing))

        threading.Thread(target=serve, daemon=True).start()

    def poll(self):
        return self._status.result() if self._status.done() else None

    def wait(self, timeout):
        return self._status.result(timeout)


class Editor:
    """Files are Paths, or URIs as strings. Lines count from 1, as people count them."""

    def __init__(self, root, settings=None, *, server=None, capabilities=None, answer=None, initialize=True):
        self.messages, self.received, self.texts = [], [], {}
        self.answer = answer or (lambda question: None)
        self._diagnostics, self._pending, self._ids = {}, {}, itertools.count(1)
        self._news, self._refreshes = threading.Condition(), 0
        self._writing = threading.Lock()
        self.process = server or ServerProcess(root)
        threading.Thread(target=self._read, daemon=True).start()
        if not initialize:
            return
        params = {"processId": os.getpid(), "rootUri": Path(root).as_uri(), "initializationOptions": settings}
        self.server = self.request(
            "initialize", params | {"capabilities": CAPABILITIES | (capabilities or {})}
        )
        self.notify("initialized", {})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.shut_down()

    @property
    def log(self):
        return self.process.log

    @property
    def compile_log(self):
        return [each["message"] for each in self.sent("window/logMessage")]

    @property
    def routes(self):
        """How each compile so far was done, audits aside."""
        found = (re.search(r"\((?!audit\)).*\): (.*) in [\d.]+ s;", line) for line in self.compile_log)
        return [each[1] for each in found if each]

    def shut_down(self):
        self.request("shutdown", None)
        self.notify("exit", None)
        return self.process.wait(PATIENCE)

    def notify(self, method, params):
        self._send({"method": method, "params": params})

    def send_request(self, method, params):
        number = next(self._ids)
        future = self._pending[number] = Future()
        self._send({"id": number, "method": method, "params": params})
        return future

    def request(self, method, params):
        return self.send_request(method, params).result(PATIENCE)

    def command(self, name, file=None, **arguments):
        arguments |= {"uri": uri_of(file)} if file else {}
        return self.request(
            "workspace/executeCommand", {"command": f"cudaLsp.{name}", "arguments": [arguments]}
        )

    def idle(self):
        self.command("idle")

    def open(self, file, text=None):
        self.texts[file] = file.read_bytes().decode(errors="replace") if text is None else text
        item = {
            "uri": uri_of(file),
            "languageId": "cuda",
            "version": next(self._ids),
            "text": self.texts[file],
        }
        self.notify("textDocument/didOpen", {"textDocument": item})

    def change(self, file, *changes):
        document = {"uri": uri_of(file), "version": next(self._ids)}
        self.notify("textDocument/didChange", {"textDocument": document, "contentChanges": changes})

    def edit(self, file, text):
        self.texts[file] = text
        self.change(file, {"text": text})

    def replace(self, file, old, new):
        assert old in self.texts[file]
        self.edit(file, self.texts[file].replace(old, new))

    def save(self, file):
        file.write_bytes(self.texts[file].encode())
        self.notify("textDocument/didSave", _about(file))

    def close(self, file):
        del self.texts[file]
        self.notify("textDocument/didClose", _about(file))

    def hints(self, file):
        found = self.request("textDocument/inlayHint", _about(file) | {"range": _lines(1, 1_000_000)})
        return {hint["position"]["line"] + 1: hint for hint in found}

    def labels(self, file):
        return {line: hint["label"] for line, hint in self.hints(file).items()}

    def kernels(self, file):
        return {line: hint for line, hint in self.hints(file).items() if "kernel" in hint.get("data", {})}

    def hover(self, file, line, column=4):
        found = self.request(
            "textDocument/hover", _about(file) | {"position": {"line": line - 1, "character": column}}
        )
        return found["contents"]["value"] if found else ""

    def lenses(self, file):
        return [lens["command"] for lens in self.request("textDocument/codeLens", _about(file))]

    def actions(self, file, line):
        params = _about(file) | {"range": _lines(line, line), "context": {"diagnostics": []}}
        return {action["title"]: action for action in self.request("textDocument/codeAction", params)}

    def diagnostics(self, file):
        return self._diagnostics.get(uri_of(file), [])

    def codes(self, file):
        return [(each["range"]["start"]["line"] + 1, each["code"]) for each in self.diagnostics(file)]

    def sent(self, method):
        return [params for name, params in self.received if name == method]

    def status(self, file):
        statuses = (each for each in reversed(self.sent("cudaLsp/status")) if each["uri"] == uri_of(file))
        return next(statuses, {"state": None})

    def until(self, condition):
        """Tries the condition again whenever the server asks for a refresh or pushes something."""
        while True:
            seen = self._refreshes
            if result := condition():
                return result
            with self._news:
                if not self._news.wait_for(lambda seen=seen: self._refreshes != seen, PATIENCE):
                    raise TimeoutError(f"The server went quiet. Messages: {self.messages}. Log: {self.log}")

    def _send(self, message):
        body = json.dumps({"jsonrpc": "2.0"} | message).encode()
        with self._writing:
            self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            self.process.stdin.flush()

    def _read(self):
        length = 0
        for header in self.process.stdout:
            if header.lower().startswith(b"content-length"):
                length = int(header.split(b":")[1])
            elif not header.strip():
                self._receive(json.loads(self.process.stdout.read(length)))
        for future in list(self._pending.values()):
            future.set_exception(ServerError(f"The server ended: {self.log}"))

    def _receive(self, message):
        method, params = message.get("method"), message.get("params")
        if method is None:
            future = self._pending.pop(message["id"])
            if "error" in message:
                return future.set_exception(
                    ServerError(message["error"]["message"], message["error"]["code"])
                )
            return future.set_result(message.get("result"))
        self.received.append((method, params))
        if method == "textDocument/publishDiagnostics":
            self._diagnostics[params["uri"]] = params["diagnostics"]
        elif method == "window/showMessage":
            self.messages.append(params["message"])
        if "id" in message:
            results = {"window/showDocument": {"success": True}, "workspace/applyEdit": {"applied": True}}
            chosen = self.answer(params) if method == "window/showMessageRequest" else None
            try:
                self._send(
                    {"id": message["id"], "result": {"title": chosen} if chosen else results.get(method)}
                )
            except OSError, ValueError:  # the test has closed the pipe
                return None
        if method not in ("$/progress", "window/workDoneProgress/create", "workspace/codeLens/refresh"):
            with self._news:
                self._refreshes += 1
                self._news.notify_all()
        return None


def applied(text, action):
    (edits,) = action["edit"]["changes"].values()
    lines = text.split("\n")
    for edit in sorted(
        edits,
        key=lambda each: (each["range"]["start"]["line"], each["range"]["start"]["character"]),
        reverse=True,
    ):
        start, end = edit["range"]["start"], edit["range"]["end"]
        joined = (
            lines[start["line"]][: start["character"]]
            + edit["newText"]
            + lines[end["line"]][end["character"] :]
        )
        lines[start["line"] : end["line"] + 1] = [joined]
    return "\n".join(lines)


def _about(file):
    return {"textDocument": {"uri": uri_of(file)}}


def _lines(first, last):
    return {"start": {"line": first - 1, "character": 0}, "end": {"line": last - 1, "character": 0}}
