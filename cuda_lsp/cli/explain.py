"""`cuda-lsp explain`: a `ptxas -v` or `nvlink -v` log as a table, with what each figure means."""

import argparse
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

from cuda_lsp.analysis.occupancy import allocated_registers
from cuda_lsp.binaries.ptxas_log import parse_log
from cuda_lsp.cli.output import print_json, print_table, printable
from cuda_lsp.ide.advisories import advisory_for
from cuda_lsp.ide.figure_help import explain_module, explain_resources
from cuda_lsp.ide.json_output import logged_function_json
from cuda_lsp.model.errors import UserError
from cuda_lsp.model.figures import FunctionFigures, PtxasLog, PtxasMessage
from cuda_lsp.syntax.distinguish import distinguish
from cuda_lsp.syntax.names import parse_name, short_name

_DUMMY_ENTRY = "__cuda_dummy_entry__"
_DUMMY_NOTE = f"{_DUMMY_ENTRY} is a placeholder that nvcc adds to a file without kernels. It can be ignored."
_CUT_NOTE = "The log ends or is cut before some kernels' `Used` line, so their registers are not known."
_INTERLEAVED_NOTE = (
    "Parallel jobs have mixed their lines, so it is not known which figures are whose. "
    "Build with -j1, with make -O, or with Ninja."
)
_WHERE_FROM = (
    "ptxas prints them for a file that has kernels and compiles with `-Xptxas -v`. "
    "They go to standard error, so pipe them with `2>&1`."
)
_PROSE_WIDTH = 100


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "log", nargs="?", default="-", metavar="LOG", help="a build log (default: standard input)"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    log = parse_log(_read(args.log))
    if not log.functions and not any(map(advisory_for, log.messages)):
        source = "Standard input" if args.log == "-" else args.log
        if log.interleaved:
            raise UserError(f"{source} cannot be explained. {_INTERLEAVED_NOTE}")
        raise UserError(f"{source} holds no ptxas figures (read as UTF-8). {_WHERE_FROM}")
    if args.json:
        print_json(_as_json(log))
    else:
        _print_text(log)
    return 0


def _read(source: str) -> str:
    if source == "-" and sys.stdin.isatty():
        print("Paste the log, then press Ctrl-D.", file=sys.stderr)
    try:
        data = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {source}: {error.strerror}.") from error
    return data.decode("utf-8-sig", errors="replace")


def _functions(log: PtxasLog) -> Iterator[tuple[FunctionFigures, FunctionFigures | None]]:
    """Each function, with the kernel that it was compiled into."""
    for function in log.functions:
        yield function, None
        yield from ((callee, function) for callee in function.callees)


def _meanings(log: PtxasLog) -> dict[str, list[str]]:
    """Each meaning once, with the labels that it explains."""
    figures = [figure for function, _ in _functions(log) for figure in explain_resources(function.resources)]
    labels: dict[str, dict[str, None]] = {}
    for figure in figures + explain_module(log.module):
        labels.setdefault(figure.meaning, {})[figure.label] = None
    return {meaning: list(each) for meaning, each in labels.items()}


def _notes(log: PtxasLog) -> list[str]:
    kernels = [function for function in log.functions if function.is_kernel]
    notes = []
    if any(_DUMMY_ENTRY in kernel.symbol for kernel in kernels):
        notes.append(_DUMMY_NOTE)
    if any(kernel.resources.registers is None for kernel in kernels):
        notes.append(_CUT_NOTE)
    if log.interleaved:
        names = ", ".join(dict.fromkeys(short_name(parse_name(each)) for each in log.interleaved))
        notes.append(f"Left out: {names}. {_INTERLEAVED_NOTE}")
    return notes


def _as_json(log: PtxasLog) -> dict[str, object]:
    return {
        "kernels": [logged_function_json(function) for function in log.functions if function.is_kernel],
        "functions": [logged_function_json(function) for function in log.functions if not function.is_kernel],
        "module": {"gmem": log.module.gmem, "cmem": dict(log.module.constant_banks)},
        "messages": [
            {
                "severity": message.severity,
                "text": message.text,
                "mangled": message.symbol,
                "ptx_line": message.ptx_line,
                "advisory": advisory_for(message),
            }
            for message in log.messages
        ],
        "explanations": [
            {"labels": labels, "meaning": meaning} for meaning, labels in _meanings(log).items()
        ],
        "notes": _notes(log),
    }


def _print_text(log: PtxasLog) -> None:
    if log.functions:
        _print_figures(log)
    if module := explain_module(log.module):
        figures = ", ".join(f"{figure.label} {figure.value}" for figure in module)
        print(f"\nFor a whole file (the largest, if the log has several): {figures}")
    _print_section("Notes", _notes(log))
    _print_section("Messages", list(dict.fromkeys(map(_message_text, log.messages))))
    _print_section(
        "What the figures mean",
        [f"{', '.join(labels)}: {meaning}" for meaning, labels in _meanings(log).items()],
    )


def _print_figures(log: PtxasLog) -> None:
    functions = list(_functions(log))
    names = _table_names([function.symbol for function, _ in functions])
    values = [_cells(function) for function, _ in functions]
    # The fullest row goes first, so that columns keep the order in which figures are explained.
    labels = list(dict.fromkeys(label for row in sorted(values, key=len, reverse=True) for label in row))
    rows = []
    for (function, caller), row in zip(functions, values, strict=True):
        name = names[function.symbol]
        if not function.is_kernel:
            name = f"  calls {name}" if caller else f"{name} (device)"
        elif function.is_linked:
            name += " (linked)"
        rows.append([name, function.arch or "-", *(row.get(label, "-") for label in labels)])
    print_table(["Function", "Arch", *labels], rows)


def _cells(function: FunctionFigures) -> dict[str, str]:
    resources = function.resources
    values: dict[str, list[str]] = {}
    for figure in explain_resources(resources):
        if figure.label == "Registers" and resources.registers is not None:  # two narrow columns
            values["Regs used"] = [str(resources.registers)]
            values["Regs allocated"] = [str(allocated_registers(resources.registers))]
        elif not (function.is_linked and figure.label.startswith("Spill")):
            values.setdefault(figure.label, []).append(figure.value)
    return {label: ", ".join(each) for label, each in values.items()}


def _table_names(symbols: list[str]) -> dict[str, str]:
    """Short names; those that came out alike are told apart by what differs."""
    alike: dict[str, list[str]] = {}
    for symbol in dict.fromkeys(symbols):
        alike.setdefault(short_name(parse_name(symbol)) or "(name not in the log)", []).append(symbol)
    return {
        symbol: f"{name} [{difference}]" if difference else name
        for name, group in alike.items()
        for symbol, difference in zip(group, distinguish([parse_name(each) for each in group]), strict=True)
    }


def _message_text(message: PtxasMessage) -> str:
    name = short_name(parse_name(message.symbol)) if message.symbol else ""
    if advisory := advisory_for(message):
        return f"advisory{f' in {name}' if name else ''}: {advisory.summary}. {advisory.advice}"
    text = message.text.replace(message.symbol, name) if message.symbol else message.text
    return f"{message.severity}: {text}"


def _print_section(title: str, paragraphs: list[str]) -> None:
    if paragraphs:
        print(f"\n{title}")
    for paragraph in paragraphs:
        print(
            textwrap.fill(
                printable(paragraph),
                _PROSE_WIDTH,
                initial_indent="  ",
                subsequent_indent="    ",
                break_long_words=False,
                break_on_hyphens=False,
            )
        )
