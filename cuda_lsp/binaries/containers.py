"""Finds the cubins and the PTX inside a built file. A file is only read: never loaded, never run."""

import asyncio
import glob
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import IO
lazy import zipfile

import msgspec
from msgspec import Struct

from cuda_lsp.host.failures import Output
from cuda_lsp.host.files import read_text, shown_path, unreadable
from cuda_lsp.model.errors import UserError

type RunIn = Callable[[str, Sequence[str], str], Awaitable[Output]]  # a tool's name, arguments and folder

_ENDINGS = (".cubin", ".ptx", ".fatbin", ".o", ".obj", ".a", ".so", ".whl")
_ELF, _ARCHIVE, _FATBIN, _ZIP = b"\x7fELF", b"!<arch>\n", b"\x50\xed\x55\xba", b"PK\x03\x04"
_EM_CUDA, _HEAD_BYTES = 190, 64
_PTX_TARGET = re.compile(r"^\s*\.target\s+(sm_\w+)", re.M)


class TritonLaunch(Struct, frozen=True):
    """From the metadata beside its cubin."""

    num_warps: int
    shared: int
    num_stages: int = 0


class DeviceCode(Struct, frozen=True):
    """One cubin, in a place from which it can be read."""

    path: str
    owner: str  # the file that the user named
    origin: str
    ptxas_log: str | None = None  # where it was assembled here
    triton: TritonLaunch | None = None


def is_built(path: str) -> bool:
    if os.path.isdir(path):
        return bool(_triton_cubins(path))
    return path.endswith(_ENDINGS) or (
        os.path.isfile(path)
        and os.access(path, os.R_OK)
        and _head(path).startswith((_ELF, _ARCHIVE, _FATBIN))
    )


class Unpacker:
    """`archs` are those that are wanted, if not all. What it makes goes below `scratch`."""

    def __init__(self, run: RunIn, scratch: str, archs: Collection[str], limit_bytes: int) -> None:
        self._run, self._scratch, self._archs, self._limit = run, scratch, archs, limit_bytes
        self._others: set[str] = set()

    async def unpack(self, path: str) -> list[DeviceCode]:
        self._others.clear()
        if os.path.isdir(path):
            found = [code for each in _triton_cubins(path) for code in self._triton(each, path)]
        elif _head(path).startswith(_ZIP):
            found = await self._wheel(path)
        else:
            found = await self._file(path, path, "")
        if not found and self._others:
            wanted, others = ", ".join(self._archs), ", ".join(sorted(self._others))
            raise UserError(f"{shown_path(path)} has no code for {wanted}. It has {others or 'others'}.")
        if not found:
            wanted = f" for {', '.join(self._archs)}" * bool(self._archs)
            raise UserError(f"{shown_path(path)} holds no device code{wanted}.")
        return found

    async def _file(self, path: str, owner: str, member: str) -> list[DeviceCode]:
        head, name = _head(path), f"{member} in {shown_path(owner)}" if member else shown_path(owner)
        if path.endswith(".cubin") or (head.startswith(_ELF) and head[18:19] == bytes([_EM_CUDA])):
            return [DeviceCode(path, owner, member or "the cubin itself")] if self._is_wanted(path) else []
        if path.endswith(".ptx"):
            return await self._assembled(path, owner, name, member or "the PTX")
        if not _is_whole(path, head):
            raise UserError(f"{name} is cut off, or is no built file.")
        folder = tempfile.mkdtemp(dir=self._scratch)
        for arch in dict.fromkeys(each.rstrip("af") for each in self._archs) or [""]:
            await self._extract(["-xelf", "all", *(["-arch", arch] if arch else []), path], folder, name)
        found = [
            DeviceCode(each, owner, f"{member} {os.path.basename(each)}".lstrip())
            for each in _in_order(folder, "cubin")
            if self._is_wanted(each)
        ]
        if not found:  # the driver would assemble it when it is loaded
            await self._extract(["-xptx", "all", path], folder, name)
            for each in _in_order(folder, "ptx"):
                found += await self._assembled(each, owner, name, os.path.basename(each))
        return found

    async def _extract(self, arguments: Sequence[str], folder: str, name: str) -> None:
        done = await self._run("cuobjdump", arguments, folder)
        if done.status and "does not contain device code" not in done.log:
            raise UserError(f"cuobjdump cannot read {name}: {done.summary}")

    async def _assembled(self, path: str, owner: str, name: str, label: str) -> list[DeviceCode]:
        if (target := _PTX_TARGET.search(await asyncio.to_thread(read_text, path))) is None:
            raise UserError(f"{name} is no PTX: it has no .target.")
        found = []
        for arch in self._archs or [target[1]]:
            if _number(arch) < _number(target[1]):
                self._others.add(f"PTX for {target[1]}")
                continue
            arch = target[1] if _number(arch) == _number(target[1]) and target[1][-1] in "af" else arch
            folder = tempfile.mkdtemp(dir=self._scratch)
            arguments = ["-v", "-lineinfo", f"-arch={arch}", path, "-o", "out.cubin"]
            done = await self._run("ptxas", arguments, folder)
            if "Unresolved extern" in done.log:
                done = await self._run("ptxas", ["-c", *arguments], folder)
            if done.status:
                errors = [line for line in done.log.splitlines() if re.search("error|fatal", line)]
                raise UserError(f"ptxas cannot assemble {name}: {''.join(errors[:1]) or done.summary}")
            found.append(
                DeviceCode(os.path.join(folder, "out.cubin"), owner, f"{label}, assembled here", done.log)
            )
        return found

    async def _wheel(self, path: str) -> list[DeviceCode]:
        found = []
        try:
            with zipfile.ZipFile(path) as wheel:
                for member in wheel.infolist():
                    with wheel.open(member) as data:
                        copy = await asyncio.to_thread(self._copied, data, member, path)
                    if copy:
                        own = await self._file(copy, path, member.filename)
                        found += own
                        if all(each.path != copy for each in own):
                            os.unlink(copy)
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
            raise UserError(f"{shown_path(path)} is no whole wheel: {error}") from error
        return found

    def _copied(self, data: IO[bytes], member: zipfile.ZipInfo, wheel: str) -> str | None:
        head = data.read(_HEAD_BYTES)
        if not (head.startswith((_ELF, _ARCHIVE, _FATBIN)) or member.filename.endswith(".ptx")):
            return None
        if member.file_size > self._limit:
            raise UserError(
                f"{member.filename} in {shown_path(wheel)} is larger than the setting outputLimitMb."
            )
        name = re.sub(r"[^\w.]", "_", member.filename.rpartition("/")[2])[-100:]
        with open(os.path.join(tempfile.mkdtemp(dir=self._scratch), f"_{name}"), "wb") as copy:
            copy.write(head)
            shutil.copyfileobj(data, copy)
        return copy.name

    def _triton(self, cubin: str, owner: str) -> list[DeviceCode]:
        metadata = cubin.removesuffix("cubin") + "json"
        try:
            launch = msgspec.json.decode(read_text(metadata), type=TritonLaunch)
        except OSError as error:
            raise unreadable(metadata, error) from error
        except msgspec.DecodeError as error:
            raise UserError(f"{shown_path(metadata)} is not Triton's metadata: {error}") from error
        key = os.path.basename(os.path.dirname(cubin))[:8]
        origin = f"Triton's {key}, with {launch.num_warps} warps and {launch.num_stages} stages"
        return [DeviceCode(cubin, owner, origin, triton=launch)] if self._is_wanted(cubin) else []

    def _is_wanted(self, cubin: str) -> bool:
        head = _head(cubin)
        if not self._archs or len(head) < _HEAD_BYTES:  # a damaged one is refused when it is read
            return True
        number = head[49 if head[8] >= 8 else 48]  # in the ELF header's flags, by the version of its ABI
        self._others.add(f"sm_{number}")
        return number in map(_number, self._archs)


def _triton_cubins(folder: str) -> list[str]:
    """A cache has a folder for each compile, in which `__grp__NAME.json` lists the files."""
    groups = (
        each for depth in ("", "*/") for each in glob.glob(f"{glob.escape(folder)}/{depth}__grp__*.json")
    )
    parts = map(os.path.split, groups)
    cubins = (
        os.path.join(top, name.removeprefix("__grp__").removesuffix("json") + "cubin") for top, name in parts
    )
    return sorted(filter(os.path.isfile, cubins))


def _is_whole(path: str, head: bytes) -> bool:
    """cuobjdump takes a file that is cut off for one without device code, or reads a part of it."""
    size = os.path.getsize(path)
    if head.startswith(_ELF) and head[4:5] == b"\2":
        table, count = int.from_bytes(head[40:48], "little"), int.from_bytes(head[60:62], "little")
        return len(head) == _HEAD_BYTES and table + 64 * count <= size
    if head.startswith(_FATBIN):
        return 16 + int.from_bytes(head[8:16], "little") <= size
    if not head.startswith(_ARCHIVE):
        return head.startswith(_ELF) or path.endswith(".obj")
    with open(path, "rb") as archive:
        end = len(_ARCHIVE)
        while end + 1 < size:
            archive.seek(end + end % 2 + 48)
            if not (length := archive.read(10).strip()).isdigit():
                return False
            end += end % 2 + 60 + int(length)
    return end <= size


def _in_order(folder: str, ending: str) -> list[str]:
    found = glob.glob(f"{glob.escape(folder)}/*.{ending}", include_hidden=True)
    return sorted(found, key=lambda each: [*map(int, re.findall(r"\d+", os.path.basename(each)))])


def _number(arch: str) -> int:
    return int(re.sub(r"\D", "", arch))


def _head(path: str) -> bytes:
    try:
        if not os.path.isfile(path):
            raise OSError("not a regular file")
        with open(path, "rb") as file:
            return file.read(_HEAD_BYTES)
    except OSError as error:
        raise unreadable(shown_path(path), error) from error
