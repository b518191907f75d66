"""What a cubin says of itself, in its sections and symbols."""

import hashlib
import io
import re
import struct
import threading
from collections.abc import Iterator
from enum import IntEnum
from functools import cached_property
from math import prod
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationSection
from elftools.elf.sections import Section, Symbol, SymbolTableSection

from cuda_lsp.analysis.code_digest import ConstantData
from cuda_lsp.host.files import read_bytes, unreadable
from cuda_lsp.model.errors import Fault


class Attribute(IntEnum):
    """In the `.nv.info` sections, as `cuobjdump -elf` names them after `EIATTR_`."""

    MAX_THREADS = 0x05
    REQNTID = 0x10
    FRAME_SIZE = 0x11
    MIN_STACK_SIZE = 0x12
    REGCOUNT = 0x2F
    VRC_CTA_INIT_COUNT = 0x4A
    NUM_BARRIERS = 0x4C


_LITERAL = re.compile(r"\$str(?:\$\d+)?$|__unnamed_\d+$")
_LONG_NAME = 80
_SIZED_FORMAT = 4  # any other has its value in the attribute's head


class CubinFile:
    def __init__(self, path: str, name: str = "") -> None:
        name = name or path
        self._reading = threading.Lock()  # pyelftools reads all through one stream
        try:
            data = self._bytes = read_bytes(path)
            self._elf = ELFFile(io.BytesIO(data))
            self._sections: dict[str, Section] = {each.name: each for each in self._elf.iter_sections()}
        except OSError as error:
            raise unreadable(path, error) from error
        except (ELFError, OverflowError, ValueError) as error:
            raise Fault(f"{name} is not a whole cubin: {error}") from error
        if self._elf["e_machine"] != "EM_CUDA":
            raise Fault(f"{name} is not a cubin: it holds no code for a GPU.")

    @cached_property
    def symbol_indexes(self) -> dict[str, int]:
        return {symbol.name: index for index, symbol in enumerate(self._symbols)}

    @cached_property
    def functions(self) -> list[str]:
        return [name.removeprefix(".text.") for name in self._sections if name.startswith(".text.")]

    @property
    def defined(self) -> frozenset[str]:
        own = (each for each in self._symbols if each["st_shndx"] != "SHN_UNDEF")
        return frozenset(each.name for each in own if each["st_info"]["bind"] != "STB_LOCAL")

    @property
    def references(self) -> dict[str, list[str]]:
        """For each function, the symbols in its relocations."""
        return {
            function: sorted({name for _, name in self._relocations(f".text.{function}")})
            for function in self.functions
        }

    @property
    def is_relocatable(self) -> bool:
        return bool(self._elf["e_type"] == "ET_REL")

    @property
    def reserves_smem(self) -> bool:
        return not self.is_relocatable and ".nv.shared.reserved.0" in self._sections

    @property
    def toolkit(self) -> str:
        found = re.search(rb"release [\d.]+, V([\d.]+)", self._data(".note.nv.tkinfo"))
        return f"CUDA {found[1].decode()}" if found else "an unknown toolkit"

    def write_with_short_names(self, path: str) -> dict[str, str]:
        """A copy, and what its functions' names stand for.

        With life ranges, nvdisasm pads each line to the longest name, which can make a listing 20 times
        larger.
        """
        short = {name: f"f{number}" for number, name in enumerate(self.functions) if len(name) > _LONG_NAME}
        data = bytearray(self._bytes)

        def shortened(string: re.Match[bytes]) -> bytes:
            parts = re.split(r"([.$])", string[0].decode("latin-1"))
            return (
                "".join(short.get(each, each) for each in parts)
                .encode("latin-1")
                .ljust(len(string[0]), b"\0")
            )

        for table in filter(None, map(self._sections.get, (".strtab", ".shstrtab"))):
            start, end = table["sh_offset"], table["sh_offset"] + table["sh_size"]
            data[start:end] = re.sub(rb"[^\0]{%d,}" % _LONG_NAME, shortened, self._bytes[start:end])
        Path(path).write_bytes(data)
        return {new: old for old, new in short.items()}

    def is_kernel(self, symbol: str) -> bool:
        """Only a kernel has a bank for its arguments."""
        return f".nv.constant0.{symbol}" in self._sections

    def size(self, section: str) -> int:
        return int(self._sections[section]["sh_size"]) if section in self._sections else 0

    def checksum(self, symbol: str) -> str:
        """Of a function's instructions, and of the constants that ptxas made for it."""
        parts = (self._data(f"{kind}.{symbol}") for kind in (".text", ".nv.constant2"))
        return hashlib.blake2b(b"".join(parts), digest_size=12).hexdigest()

    def constants(self, symbol: str) -> ConstantData:
        return ConstantData(self._slots, self._literals, self._data(f".nv.constant2.{symbol}"))

    @cached_property
    def _slots(self) -> dict[int, str]:
        return dict(self._relocations(".nv.constant4"))

    def _relocations(self, section: str) -> list[tuple[int, str]]:
        tables = (self._sections.get(f".{kind}{section}") for kind in ("rel", "rela"))
        with self._reading:
            found = [
                each
                for table in tables
                if isinstance(table, RelocationSection)
                for each in table.iter_relocations()
            ]
        return [(each["r_offset"], self._symbols[each["r_info_sym"]].name) for each in found]

    @cached_property
    def _literals(self) -> dict[str, bytes]:
        data = self._data(".nv.global.init")
        return {
            each.name: data[each["st_value"] :][: each["st_size"]]
            for each in self._symbols
            if _LITERAL.search(each.name)
        }

    @cached_property
    def _symbols(self) -> list[Symbol]:
        table = self._sections.get(".symtab")
        with self._reading:
            return list(table.iter_symbols()) if isinstance(table, SymbolTableSection) else []

    def attribute(self, kind: Attribute, symbol: str) -> int | None:
        """For the two kinds of launch bound, the number of threads."""
        own = (prod(values) for found, values in self._attributes(f".nv.info.{symbol}") if found == kind)
        return next(own, self._by_symbol.get((kind, self.symbol_indexes.get(symbol, -1))))

    def virtual_resources(self, symbol: str) -> int:
        return self.attribute(Attribute.VRC_CTA_INIT_COUNT, symbol) or 0

    @cached_property
    def _by_symbol(self) -> dict[tuple[int, int], int]:
        listed = self._attributes(".nv.info")
        return {(kind, values[0]): values[1] for kind, values in listed if len(values) == 2}

    def _attributes(self, section: str) -> Iterator[tuple[int, tuple[int, ...]]]:
        data, position = self._data(section), 0
        while position + 4 <= len(data):
            form, kind, value = struct.unpack_from("<BBH", data, position)
            size = min(value, len(data) - position - 4) if form == _SIZED_FORMAT else 0
            yield kind, struct.unpack_from(f"<{size // 4}I", data, position + 4) if size else (value,)
            position += 4 + size

    def _data(self, section: str) -> bytes:
        with self._reading:
            return self._sections[section].data() if section in self._sections else b""
