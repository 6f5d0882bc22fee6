"""A world's state in one `.npz` file of plain arrays, with a header that says which model it belongs to."""

import dataclasses
import json
import os
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from .faults import Fault
from .model import Hooks, Model
from .state import Arrays, mismatch
from .world import World

FORMAT, VERSION = "localmath-cellular", 1


class CheckpointError(ValueError):
    """A checkpoint that cannot be written, or cannot continue this model."""


def save(world: World, path: Path | str) -> None:
    """The file at `path` is replaced whole or not at all."""
    try:
        world.advance(0)
    except Fault as fault:
        raise CheckpointError(f"a world that has faulted cannot be saved: {fault}") from fault
    header = {"format": FORMAT, "version": VERSION, "model": _describe(world.model, world.hooks)}
    path = Path(path)
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".checkpoint-") as folder:
            draft = Path(folder, "draft")
            with draft.open("wb") as file:
                np.savez(file, header=np.array(json.dumps(header)), **world.arrays())
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
    except OSError as error:
        raise CheckpointError(f"cannot write {path}: {error.strerror}") from error


def load(path: Path | str, model: Model, hooks: Hooks | None = None) -> Arrays:
    """The saved state, for `World` or `World.restart`."""
    saved, arrays = _read(path)
    wanted = _describe(model, hooks or Hooks())
    if differing := [key for key in wanted | saved if saved.get(key) != wanted.get(key)]:
        details = "; ".join(f"{key} is {saved.get(key)} there and {wanted.get(key)} here" for key in differing)
        raise CheckpointError(f"{path} belongs to another model: {details}")
    if problem := mismatch(model, arrays):
        raise CheckpointError(f"{path} does not match its model: {problem}")
    return arrays


def saved_model(path: Path | str) -> Model:
    saved, _ = _read(path)
    try:
        return Model(**{key: value for key, value in saved.items() if key != "hooks"})
    except (TypeError, ValueError) as error:
        raise CheckpointError(f"{path} holds no valid model: {error}") from error


def _describe(model: Model, hooks: Hooks) -> dict[str, Any]:
    names = {role: getattr(hook, "__name__", type(hook).__name__) for role, hook in vars(hooks).items() if hook}
    return dataclasses.asdict(model) | {"shape": list(model.shape), "hooks": names}


def _read(path: Path | str) -> tuple[dict[str, Any], Arrays]:
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = {name: np.asarray(value) for name, value in archive.items()}
        header = json.loads(str(arrays.pop("header")))
        kind, saved = (header["format"], header["version"]), dict(header["model"])
    except (OSError, EOFError, KeyError, RuntimeError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise CheckpointError(f"cannot read {path} as a checkpoint: {error}") from error
    if kind != (FORMAT, VERSION):
        raise CheckpointError(f"{path} is {kind[0]} version {kind[1]}, and this program reads {FORMAT} {VERSION}")
    return saved, arrays
