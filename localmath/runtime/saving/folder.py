"""A folder that holds one save, in HDF5. docs/saving.md gives the format.

Each rank writes a part under a new name. Renaming the index then makes them the save, in one step.
"""

from __future__ import annotations

import ast
import contextlib
import fcntl
import json
import os
import re
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from localmath.diagnostics import LocalMathError
from localmath.frontend.errors import brief, refusal
from localmath.runtime.saving import boxes
from localmath.runtime.saving.boxes import Box
from localmath.runtime.saving.shelter import Sink, sheltered

FORMAT, VERSION, INDEX = "localmath-fields", 1, "fields.h5"
TILE_BYTES = 1 << 20
_OURS = re.compile(r"(?:part|index)-([0-9a-f]{16})(?:-\d+)?\.h5")
_UNFIT_IN_A_NAME = re.compile(r"[%/\0\ud800-\udfff]|^\.$")


class Saved(TypedDict):
    """One array. Each piece is a rank and a box, and is the dataset `number` in that rank's part."""

    number: int
    dtype: str
    shape: list[int]
    tile: int
    pieces: list[tuple[int, Box]]


def described(number: int, dtype: np.dtype, shape: tuple[int, ...], pieces: list[tuple[int, Box]]) -> Saved:
    text, tile = repr(np.lib.format.dtype_to_descr(dtype)), max(TILE_BYTES // max(dtype.itemsize, 1), 1)
    return Saved(number=number, dtype=text, shape=list(shape), tile=tile, pieces=pieces)


def dtype_of(array: Saved) -> np.dtype:
    if (dtype := np.lib.format.descr_to_dtype(ast.literal_eval(array["dtype"]))).hasobject:
        raise ValueError("an array holds objects")
    return dtype


class Folder:
    """`purpose` is "save" or "load", which is also the key of its errors."""

    def __init__(self, path: Any, purpose: str) -> None:
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise refusal("option", "this is not the path of a folder", actual=brief(path))
        try:
            import h5py
        except ImportError as error:
            hint = 'install it with `pip install "localmath[hdf5]"`'
            raise refusal(purpose, "h5py cannot be loaded", actual=brief(error), hint=hint) from None
        self.path, self._purpose, self._h5py = Path(os.fsdecode(path)).absolute(), purpose, h5py

    def refusal(self, problem: str, **facts: Any) -> LocalMathError:
        action = "save to" if self._purpose == "save" else "load"
        return refusal(self._purpose, f"cannot {action} {str(self.path)!r}: {problem}", **facts)

    @contextlib.contextmanager
    def blaming(self, problem: str) -> Iterator[None]:
        try:
            yield
        except MemoryError as error:
            raise refusal("memory", "the fields do not fit in memory", actual=str(error) or None) from None
        except (OSError, RuntimeError, LookupError, TypeError, ValueError, SyntaxError, AttributeError) as error:
            reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else brief(error)
            raise self.refusal(problem, actual=reason) from None

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """A save removes the parts of every other, so it shares the folder with none, and with no load."""
        with self.blaming("the folder cannot be opened"):
            if self._purpose == "save" and not self.path.is_dir():
                self.path.mkdir(parents=True, exist_ok=True)
                _sync(self.path.parent)
            descriptor = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            with contextlib.suppress(OSError):  # some cluster file systems have no locks
                fcntl.flock(descriptor, fcntl.LOCK_EX if self._purpose == "save" else fcntl.LOCK_SH)
            yield
        finally:
            with contextlib.suppress(OSError):  # a forked child may have the descriptor too
                fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)

    def _reading(self, name: str) -> Any:
        return self._h5py.File(self.path / name, "r", locking=False)

    @contextlib.contextmanager
    def _writing(self, name: str) -> Iterator[Any]:
        """The format of HDF5 1.10 has virtual datasets, and checksums on its own structures."""
        is_new = not (self.path / name).exists()
        with Sink(self.path / name, "x+" if is_new else "r+") as sink:
            with self._h5py.File(sink, "w" if is_new else "r+", libver=("v110", "v110")) as file:
                yield file
            if sink.error:
                raise sink.error

    @sheltered
    def header(self) -> dict[str, Any] | None:
        """None if there is no save."""
        if not os.path.lexists(self.path / INDEX):
            return None
        with self.blaming(f"{INDEX} is damaged, or is no HDF5 file"), self._reading(INDEX) as file:
            if not np.array_equal(file.attrs.get("format"), FORMAT.encode()):
                raise self.refusal(f"LocalMath did not write {INDEX}")
            if (version := int(file.attrs["version"])) != VERSION:
                hint = "upgrade LocalMath, or use another folder"
                raise self.refusal("its format has another version", expected=VERSION, actual=version, hint=hint)
            header = json.loads(file.attrs["header"])
            return {"token": header["token"], "attributes": {**header["attributes"]}, "stores": {**header["stores"]}}

    @sheltered
    def write(self, token: str, rank: int, array: Saved, box: Box, values: np.ndarray) -> None:
        with self.blaming("a part cannot be written"), self._writing(_part(token, rank)) as file:
            file.create_dataset(str(array["number"]), data=values)
            sums = [_checksum(tile, values[boxes.within(tile, box)]) for tile in boxes.tiles(box, array["tile"])]
            file.create_dataset(f"{array['number']}.crc32", data=np.array(sums, np.uint32))

    def sync(self, token: str, rank: int) -> None:
        with self.blaming("a part cannot be written"):
            if (part := self.path / _part(token, rank)).exists():
                _sync(part)

    @sheltered
    def read(self, token: str, array: Saved, box: Box) -> np.ndarray:
        """Not through the index, whose virtual datasets give zeros for a part that is missing."""
        with self.blaming(f"{INDEX} is damaged"):
            values = np.zeros(boxes.shape_of(box), dtype_of(array))
            pieces = [(rank, piece) for rank, piece in array["pieces"] if boxes.volume(boxes.common(piece, box))]
            if sum(boxes.volume(boxes.common(piece, box)) for _, piece in pieces) != values.size:
                raise ValueError("the pieces do not cover an array")
        for rank, piece in pieces:
            with (
                self.blaming(f"{_part(token, rank)} is missing or damaged"),
                self._reading(_part(token, rank)) as file,
            ):
                data, sums = file[str(array["number"])], file[f"{array['number']}.crc32"][()]
                for tile, checksum in zip(boxes.tiles(piece, array["tile"]), sums, strict=True):
                    if boxes.volume(wanted := boxes.common(tile, box)):
                        found = np.empty(boxes.shape_of(tile), values.dtype)
                        data.read_direct(found, boxes.within(tile, piece))
                        if _checksum(tile, found) != checksum:
                            raise ValueError("a checksum does not match")
                        values[boxes.within(wanted, box)] = found[boxes.within(wanted, tile)]
        return values

    def commit(self, header: Mapping[str, Any]) -> None:
        draft = f"index-{header['token']}.h5"
        with self.blaming(f"{INDEX} cannot be written"):
            self._write_index(draft, header)
            _sync(self.path / draft)
            _sync(self.path)
            os.replace(self.path / draft, self.path / INDEX)
            _sync(self.path)

    @sheltered
    def _write_index(self, draft: str, header: Mapping[str, Any]) -> None:
        with self._writing(draft) as file:
            file.attrs.update(format=np.bytes_(FORMAT), version=VERSION, header=np.bytes_(json.dumps(header)))
            for name, store in header["stores"].items():
                link = _UNFIT_IN_A_NAME.sub(lambda found: f"%{ord(found[0]):02X}", name) or "%"
                for key, array in store["arrays"].items():
                    self._link(file, link if store["kind"] == "field" else f"{link}/{key}", header["token"], array)

    def _link(self, file: Any, name: str, token: str, array: Saved) -> None:
        shape, dtype = tuple(array["shape"]), dtype_of(array)
        if not array["pieces"]:
            file.create_dataset(name, shape, dtype)
            return
        layout = self._h5py.VirtualLayout(shape, dtype)
        for rank, box in array["pieces"]:
            if not (self.path / _part(token, rank)).exists():
                hint = "save to a file system that all the ranks share"
                raise self.refusal(f"rank 0 does not see what rank {rank} has written", hint=hint)
            source = self._h5py.VirtualSource(_part(token, rank), str(array["number"]), boxes.shape_of(box))
            layout[boxes.within(box, boxes.whole(shape))] = source
        file.create_virtual_dataset(name, layout)

    def tidy(self) -> None:
        """Remove what belongs to earlier saves, and to those that were cut short."""
        with contextlib.suppress(OSError, LocalMathError):
            current = (self.header() or {}).get("token")
            for name in os.listdir(self.path):
                if (found := _OURS.fullmatch(name)) and found[1] != current:
                    os.unlink(self.path / name)


def _part(token: str, rank: int) -> str:
    if not _OURS.fullmatch(name := f"part-{token}-{rank}.h5"):
        raise ValueError("this is not the name of a part")
    return name


def _checksum(tile: Box, values: np.ndarray) -> int:
    """The tile's place counts too, so that no part can stand in for another."""
    return zlib.crc32(np.ascontiguousarray(values).view(np.uint8).data, zlib.crc32(np.array(tile, "<i8").tobytes()))


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
