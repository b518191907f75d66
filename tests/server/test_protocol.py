"""Every request gets its reply, and no input gives a traceback."""

import json
import os
import signal
import subprocess
import sys

import pytest
from editor import ServerError

PROGRAM = [sys.executable, "-P", "-m", "cuda_lsp"]
HOVER = {"textDocument": {"uri": "file:///a.cu"}, "position": {"line": 0, "character": 0}}


def error_code(editor, method, params):
    with pytest.raises(ServerError) as refusal:
        editor.request(method, params)
    return refusal.value.args[1]


def test_a_request_at_the_wrong_time_or_in_the_wrong_form_is_refused(start):
    editor = start(initialize=False)
    assert error_code(editor, "textDocument/hover", HOVER) == -32002
    editor.request("initialize", {"capabilities": {}, "processId": None, "rootUri": None})
    assert error_code(editor, "initialize", {"capabilities": {}}) == -32600
    assert error_code(editor, "textDocument/hover", {"textDocument": {}}) == -32602
    assert error_code(editor, "textDocument/inlayHint", HOVER | {"range": "all"}) == -32602
    assert error_code(editor, "textDocument/hover", None) == -32602
    assert error_code(editor, "no/such", {}) == error_code(editor, "textDocument/completion", HOVER) == -32601
    editor.notify("textDocument/didOpen", {"textDocument": 7})
    assert editor.request("textDocument/hover", HOVER) is None
    editor.request("shutdown", None)
    assert error_code(editor, "textDocument/hover", HOVER) == -32600
    editor.notify("exit", None)
    assert editor.process.wait(60) == 0


def test_an_open_listing_is_followed_under_any_name(start, project):
    editor, file = start(), project / "my listing é.ptx"
    editor.open(file, "  ld.global.f32 %f1, [%rd1];\n")
    assert "`ld`" in editor.hover(file, 1, 3)
    editor.edit(file, "  fma.rn.f32 %f1, %f2, %f3, %f4;\n")
    assert "`fma`" in editor.hover(file, 1, 3)


def test_a_kernel_in_a_python_string_is_not_compiled(start, put):
    file = put("launch.py", 'SOURCE = """\n__global__ void k() {}\n"""\n')
    editor = start(file)
    assert (editor.diagnostics(file), editor.compile_log) == ([], [])


def test_an_interrupt_ends_the_server_quietly(start):
    editor = start(stdio=True)
    editor.idle()
    editor.process.send_signal(signal.SIGINT)
    editor.process.wait(60)
    assert editor.log == ""


def test_a_reader_that_has_gone_gives_no_traceback():
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"capabilities": {}}})
    reader, writer = os.pipe()
    os.close(reader)
    given = f"Content-Length: {len(body)}\r\n\r\n{body}"
    done = subprocess.run(PROGRAM, input=given, stdout=writer, stderr=subprocess.PIPE, text=True, check=False)
    os.close(writer)
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(("redirection", "status"), [(">&-", 0), ("> /dev/full", 2)])
def test_an_unusable_standard_output_gives_no_traceback(redirection, status):
    command = [*PROGRAM, "occupancy", "--arch", "9.0", "--registers", "32", "--block", "64"]
    done = subprocess.run(
        ["sh", "-c", f'exec "$@" {redirection}', "sh", *command], capture_output=True, text=True, check=False
    )
    assert (done.returncode, "Traceback" in done.stderr or "Exception" in done.stderr) == (status, False)


def test_an_interrupt_while_a_command_is_imported_gives_no_traceback(cli, monkeypatch):
    def interrupted(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("importlib.import_module", interrupted)
    cli("report", "a.cu", status=130)
