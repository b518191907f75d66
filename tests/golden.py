"""All that the product says about one file, as text that can be compared with an earlier version's."""

import hashlib
import json

from cuda_lsp.ide.figure_help import DEFINITIONS

_LONGEST_WHOLE = 120  # lines; a longer listing is held by its start and its digest


def everything_shown(editor, file, report):
    """`report` is the parsed output of `report --json`."""
    parts = {"hints": "\n".join(f"{line}: {label}" for line, label in editor.labels(file).items())}
    parts["diagnostics"] = _rows(editor.diagnostics(file))
    parts["lenses"] = _rows(editor.lenses(file))
    parts["pressure"] = _shortened(_rows(editor.command("pressure", file)))
    parts["kernels"] = _rows(kernels := editor.command("kernels", file))
    for line in range(1, editor.texts[file].count("\n") + 2):
        parts[f"hover on line {line}"] = editor.hover(file, line)
    for kernel in kernels:
        for kind in ("sass", "ptx"):
            listing = editor.command("listing", file, kernel=kernel["key"], kind=kind) or {}
            rows = zip(listing.get("sourceLines", ()), listing.get("text", "").split("\n"), strict=False)
            text = "\n".join(f"{'' if line is None else line:>4} {row}" for line, row in rows)
            parts[f"{kind} of {kernel['key']}"] = _shortened(text)
    parts |= {f"report: {name}": _rows(rows) for name, rows in report.items()}
    text = "".join(f"### {title}\n{body}\n\n" for title, body in parts.items() if body)
    return text.replace(str(file.parent), "FOLDER").replace(DEFINITIONS.as_uri(), "DEFINITIONS")


def _rows(values):
    return "\n".join(json.dumps(value, ensure_ascii=False) for value in values)


def _shortened(text):
    lines = text.split("\n")
    if len(lines) <= _LONGEST_WHOLE:
        return text
    return "\n".join([*lines[:20], f"… {len(lines)} lines, {hashlib.sha256(text.encode()).hexdigest()[:16]}"])
