"""Puts probes into the C++ that nvcc's front end hands to the host compiler.

A probe is a call of an undefined function, so it survives optimisation with its arguments folded. Kernels
lose their host bodies, so a launch stays a call of that very instance. The text also loses its line markers
and the device code in `#if 0`, so an edit inside a kernel leaves it the same, and its result can be reused.

It rests on how the front end spells a launch. Where that changes no probe is placed, and nothing is known.
"""

import re
from collections.abc import Callable, Iterator
from enum import StrEnum
from itertools import accumulate, groupby

from cuda_lsp.model.binary import Place
from cuda_lsp.syntax import source
from cuda_lsp.syntax.declarations import Declaration, bracket_pairs, closing_angle, declarations
from cuda_lsp.syntax.preprocessed import Resolve, unescape


class Probe(StrEnum):
    CHEVRONS = "__cuda_lsp_chevrons"  # site, grid, block, shared memory; the kernel's call follows
    SITE = "__cuda_lsp_site"  # site; a RUNTIME follows
    RUNTIME = "__cuda_lsp_runtime"  # kernel, grid, block, shared memory, has a cluster, cluster
    OPT_IN_SMEM = "__cuda_lsp_opt_in_smem"  # kernel, bytes
    OPT_IN_CLUSTER = "__cuda_lsp_opt_in_cluster"  # kernel, whether


RUNTIME_LAUNCH = r"cudaLaunch(?:Cooperative)?Kernel(?:ExC?)?(?:_ptsz)?\b"
RUNTIME_HEADER = re.compile(r"(?:cuda_(?:device_)?runtime(?:_api)?|[\\/]crt[\\/]\w+)\.h(?:pp)?$")
_PUSH, _CALLS = "(__cudaPushCallConfiguration(", ") ? (void)0 : "
_LAUNCH = re.compile(rf"{re.escape(_PUSH)}|(?<![\w.>:])(?:::)?{RUNTIME_LAUNCH}(?=\s*[<(])")
_DECLARES = re.compile(r"\b(?!return\b|else\b|do\b)\w+\s+$")
_MARKER = re.compile(r'#(?:line)? (\d+)(?: "(.*)")?[ \d]*$')
# A kernel template calls a wrapper, whose own body is a placeholder.
_KERNEL_BODY = re.compile(
    r"\{\s*(?:[\w:]*__wrapper__device_stub_[^;]*;\s*return|::cudaLaunchKernel\(0(?:, 0){5}\));\s*\}"
)
# The runtime's own overloads, and the lambda in cudaLaunchKernelEx.
_RUNTIME_OVERLOAD = re.compile(
    rf"(?=static inline cudaError_t\s+(?:{RUNTIME_LAUNCH}|cudaFuncSetAttribute))|(?<=coercedArgs\))(?=\s*\{{)"
)
_RUNTIME_FUNCTION = re.compile(rf"extern cudaError_t ({RUNTIME_LAUNCH})\(")
_BEFORE_SPECIFIERS = re.compile(r'\s*(?:extern\s*"\s*"|\[\[.*?\]\]|(template)\s*(?=<))')
_WORD = re.compile(r"\w+")
_INLINE = "static inline __attribute__((always_inline))"
_DEFINE = 'extern "C" inline __attribute__((always_inline)) cudaError_t'
_MAX_ATTRIBUTES = 8

_HEAD = f"""\
#define __CUDA_LSP_SIZES(grid, block, smem) grid.x, grid.y, grid.z, block.x, block.y, block.z, (unsigned)smem
extern "C" {{ __attribute__((leaf, nothrow)) int {", ".join(f"{each}(...)" for each in Probe)}; }}
struct dim3; struct CUstream_st;
static inline unsigned __cuda_lsp_push(int, dim3, dim3, unsigned long = 0, CUstream_st* = 0);
static inline unsigned __cuda_lsp_push(int, dim3);"""
_CLUSTER = "".join(
    f"if (config->numAttrs > {at} && config->attrs[{at}].id == cudaLaunchAttributeClusterDimension) "
    f"has = 1, x = config->attrs[{at}].val.clusterDim.x, y = config->attrs[{at}].val.clusterDim.y, "
    f"z = config->attrs[{at}].val.clusterDim.z;\n"
    for at in range(_MAX_ATTRIBUTES)
)
_TAIL = f"""
{_INLINE} unsigned __cuda_lsp_push(int site, dim3 grid, dim3 block, unsigned long smem, CUstream_st*) {{
  {Probe.CHEVRONS}(site, __CUDA_LSP_SIZES(grid, block, smem));
  return 0;
}}
{_INLINE} unsigned __cuda_lsp_push(int site, dim3 grid) {{ return __cuda_lsp_push(site, grid, 1); }}
#define __CUDA_LSP_PLAIN(name) \\
  {_DEFINE} name(const void* kernel, dim3 grid, dim3 block, void**, size_t smem, cudaStream_t) {{ \\
    return (cudaError_t){Probe.RUNTIME}(kernel, __CUDA_LSP_SIZES(grid, block, smem), 0, 0, 0, 0); \\
  }}
#define __CUDA_LSP_CONFIGURED(name) \\
  {_DEFINE} name(const cudaLaunchConfig_t* config, const void* kernel, void**) {{ \\
    unsigned has = 0, x = 0, y = 0, z = 0; \\
    {_CLUSTER.replace("\n", " \\\n")} \\
    return (cudaError_t){Probe.RUNTIME}( \\
      kernel, __CUDA_LSP_SIZES(config->gridDim, config->blockDim, config->dynamicSmemBytes), has, x, y, z); \\
  }}
{_DEFINE} cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute which, int value) {{
  if (which == cudaFuncAttributeMaxDynamicSharedMemorySize)
    return (cudaError_t){Probe.OPT_IN_SMEM}(kernel, value);
  if (which == cudaFuncAttributeNonPortableClusterSizeAllowed)
    return (cudaError_t){Probe.OPT_IN_CLUSTER}(kernel, value);
  return (cudaError_t){Probe.SITE}(-1);
}}
"""


class ProbedCode:
    """A site is numbered by its index in `sites`."""

    def __init__(self, generated: str, resolve: Resolve, is_users: Callable[[str], bool]) -> None:
        self.sites: list[Place] = []
        self._files: list[tuple[str, str]] = []  # each stretch of one file, with its text
        self._runtime: set[str] = set()  # its functions that launch, which the flags can rename
        for file, lines in groupby(_host_lines(generated, resolve), key=lambda each: each[0]):
            _, numbers, texts = zip(*lines, strict=True)
            # The line breaks stay, since they tell each site's line.
            text = _KERNEL_BODY.sub(lambda body: ";" + "\n" * body[0].count("\n"), "\n".join(texts))
            if RUNTIME_HEADER.search(file):
                text = _RUNTIME_OVERLOAD.sub(" __attribute__((always_inline)) ", text)
                self._runtime.update(_RUNTIME_FUNCTION.findall(text))
            elif _LAUNCH.search(text):
                text = self._probed(text, file, numbers)
            self._files.append((file, text))
        self._is_users = is_users

    def text(self, *, steers_inlining: bool) -> str:
        """As one system header, in which gcc forgives what it forgave in the real ones."""
        texts = self._steered() if steers_inlining else [text for _, text in self._files]
        return "\n".join(['# 1 "unit" 3', _HEAD, *texts, ""])

    @property
    def stubs(self) -> str:
        """Takes the place of the file of stubs that the device compile would write."""
        kinds = {name: "CONFIGURED" if "ExC" in name else "PLAIN" for name in sorted(self._runtime)}
        return _TAIL + "".join(f"__CUDA_LSP_{kind}({name})\n" for name, kind in kinds.items())

    def _probed(self, text: str, file: str, numbers: tuple[int, ...]) -> str:
        masked = source.mask(text)
        pairs, edits = bracket_pairs(masked), []
        for found in _LAUNCH.finditer(masked):
            site, start, end = len(self.sites), found.start(), found.end()
            if found[0] == _PUSH:
                close = pairs.get(start, start)
                if not masked.startswith(_CALLS, close):
                    continue
                # The dump then shows which call is the kernel's.
                callee = close + len(_CALLS)
                edits.append((start, end, f"(__cuda_lsp_push({site}, "))
                edits.append((callee, callee, f'\n# 1 "{site_file(site)}" 3\n'))
            else:
                opening = len(masked) - len(masked[end:].lstrip())
                if masked[opening] == "<":
                    opening = masked.find("(", closing_angle(masked, pairs, opening, len(masked)))
                if opening not in pairs or _DECLARES.search(masked, max(0, start - 80), start):
                    continue
                close = pairs[opening] + 1
                edits += [(start, start, f"({Probe.SITE}({site}), "), (close, close, ")")]
            self.sites.append(Place(file, numbers[text.count("\n", 0, start)]))
        return _edited(text, edits)

    def _steered(self) -> list[str]:
        """A function with a launch is inlined, so its callers' constants reach it. An uncalled one stays."""
        launching = {file for file, text in self._files if _holds_a_probe(text)}
        chosen = [at for at, (file, _) in enumerate(self._files) if file in launching or self._is_users(file)]
        texts = [text for _, text in self._files]
        joined = "".join(f"{texts[at]}\n" for at in chosen)
        masked = re.sub(r"(?m)^ *#.*", lambda match: " " * len(match[0]), source.mask(joined))
        marks = sorted(_attributes(masked), reverse=True)
        starts = accumulate([len(texts[at]) + 1 for at in chosen], initial=0)
        for at, start in zip(chosen, starts, strict=False):
            edits = []
            while marks and marks[-1][0] <= start + len(texts[at]):
                offset, attribute = marks.pop()
                if attribute != "used" or self._is_users(self._files[at][0]):
                    edits.append((offset - start, offset - start, f" __attribute__(({attribute})) "))
            texts[at] = _edited(texts[at], edits)
        return texts


def site_file(site: int) -> str:
    """The file in which the dump places the kernel's call."""
    return f"site-{site}"


def _host_lines(generated: str, resolve: Resolve) -> Iterator[tuple[str, int, str]]:
    """File, line and text of what the host compiler reads."""
    file, number, skipped = "", 0, 0
    for line in generated.split("\n"):
        number += 1
        if line.startswith("#"):
            if marker := _MARKER.match(line):
                if not skipped:
                    number = int(marker[1]) - 1
                    file = resolve(unescape(marker[2].encode("latin-1"))) if marker[2] else file
                continue
            if skipped or line == "#if 0":
                skipped += line.startswith("#if") - line.startswith("#endif")
                continue
        if not skipped and line.strip():
            yield file, number, line


def _attributes(masked: str) -> Iterator[tuple[int, str]]:
    """Where a function needs an attribute, and which."""
    pairs = bracket_pairs(masked)
    functions = [each for each in declarations(masked, pairs) if each.name]
    words = {each: set(_WORD.findall(masked, each.body, each.end)) for each in functions}
    holders = [each for each in functions if _holds_a_probe(masked[each.body : each.end])]
    leading, names = set(holders), {each.name for each in holders}
    while callers := [each for each in functions if each not in leading and words[each] & names]:
        leading.update(callers)
        names = {each.name for each in callers}
    called = {"main"}.union(*(words[each] - {each.name} for each in functions))
    for each in leading:
        position, is_template = _specifiers(masked, pairs, each)
        if masked[position : each.name_start].lstrip().startswith("requires"):
            continue
        if each.name not in called and not is_template:
            yield position, "used"
        elif each in holders and each.name not in {"main", *words[each]}:
            yield position, "always_inline"


def _specifiers(masked: str, pairs: dict[int, int], function: Declaration) -> tuple[int, bool]:
    """Where an attribute can go, and whether the function is a template."""
    position, is_template = function.start, False
    while found := _BEFORE_SPECIFIERS.match(masked, position, function.name_start):
        position = closing_angle(masked, pairs, found.end(), function.body) + 1 if found[1] else found.end()
        is_template |= bool(found[1])
    return function.name_start - len(masked[position : function.name_start].lstrip()), is_template


def _holds_a_probe(text: str) -> bool:
    return "__cuda_lsp_push(" in text or f"{Probe.SITE}(" in text


def _edited(text: str, edits: list[tuple[int, int, str]]) -> str:
    parts, done = [], 0
    for start, end, inserted in sorted(edits):
        parts += [text[done:start], inserted]
        done = end
    return "".join([*parts, text[done:]])
