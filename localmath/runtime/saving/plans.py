"""Which of a plan's storage is saved, and in what order the ranks write and read it."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from localmath.diagnostics import LocalMathError
from localmath.frontend import Collection, Descriptor, Field
from localmath.frontend.errors import brief, refusal
from localmath.runtime.binding.bind import descriptor_for, name_in
from localmath.runtime.binding.contents import Contents, collection_values
from localmath.runtime.binding.tables import replacement_tables
from localmath.runtime.saving import boxes
from localmath.runtime.saving.boxes import Box
from localmath.runtime.saving.folder import INDEX, Folder, Saved, described, dtype_of
from localmath.runtime.saving.peers import Peers, Share
from localmath.runtime.storage import Held, Storage

Loaded = tuple[Descriptor, Any]

_threads: set[int] = set()
"""Those that are saving or loading. A signal's handler on one of them would wait for ever for the folder."""


@dataclasses.dataclass(frozen=True)
class Chosen:
    """`descriptor` is the caller's. On ranks, `held` may be of a part."""

    descriptor: Descriptor
    held: Held
    split: Any = None
    """Its contents, if it is a split collection."""

    @property
    def kind(self) -> str:
        kinds = {Field: "field", Collection: "collection"}
        return next((name for kind, name in kinds.items() if isinstance(self.descriptor, kind)), "relation")

    @property
    def is_writable(self) -> bool:
        return all(array.writable for array in self.held.binding.borrowed.values())


def save(plan: Any, storage: Storage, peers: Peers, path: Any, which: Any, attributes: Any) -> None:
    folder, chosen, plain = Folder(path, "save"), _chosen(plan, storage, which), _plain(attributes)
    with _alone(), contextlib.ExitStack() as stack, peers.together():  # the folder is tidied once no rank writes
        _begin(peers, folder, chosen, stack)
        if not peers.rank:
            folder.tidy()
            stack.callback(folder.tidy)
        token, stores, number = peers.first(os.urandom(8).hex()), {}, 0
        with peers.together():
            for name, each in chosen.items():
                arrays = {}
                for key, shape, pieces, values in _arrays(plan, peers, each):
                    array = arrays[key] = described(number := number + 1, values.dtype, shape, pieces)
                    if box := dict(pieces).get(peers.rank):
                        folder.write(token, peers.rank, array, box, values)
                stores[name] = {"kind": each.kind, "arrays": arrays}
            folder.sync(token, peers.rank)
        if not peers.rank:
            folder.commit({"token": token, "attributes": plain, "stores": stores})


def load(plan: Any, storage: Storage, peers: Peers, path: Any, which: Any) -> tuple[dict[str, Any], list[Loaded]]:
    """Gives the attributes, and this rank's part of each store once all of the save has been checked."""
    folder, chosen, loaded = Folder(path, "load"), _chosen(plan, storage, which), []
    for name in [name for name, each in chosen.items() if not each.is_writable]:
        if which is not None:
            raise refusal("storage", f"the array of {name} is read-only", hint="bind a writable array")
        del chosen[name]
    with _alone(), contextlib.ExitStack() as stack, peers.together():
        if (header := peers.first(_begin(peers, folder, chosen, stack))) is None:
            raise folder.refusal(f"it has no {INDEX}", hint="no save to this folder has been completed")
        for name, each in chosen.items():
            descriptor = each.descriptor
            share = Share(peers, plan.owned(descriptor)) if isinstance(descriptor, Field) else None
            with folder.blaming(f"{INDEX} is damaged"):
                parts = each.split and _read_parts(folder, header, peers, name, each)
                values = parts or _read(folder, header, name, each, share)
            if share and isinstance(descriptor, Field):
                values = share.owned(plan.owned(descriptor), values, descriptor.dtype)
            loaded.append((descriptor, values))
    return header["attributes"], loaded


@contextlib.contextmanager
def _alone() -> Iterator[None]:
    if threading.get_ident() in _threads:
        hint = "in a signal's handler, set a flag; save or load once the call has returned"
        raise refusal("lease", "a save or a load was begun from inside another", hint=hint)
    try:
        _threads.add(threading.get_ident())
        yield
    finally:
        _threads.discard(threading.get_ident())


def _begin(peers: Peers, folder: Folder, names: Iterable[str], stack: contextlib.ExitStack) -> dict[str, Any] | None:
    """Rank 0 locks the folder and gives the header that is there, so a foreign index is never written over."""
    if len(set(peers.all(repr((list(names), folder.path))))) > 1:
        raise refusal("ranks_disagree", "the ranks do not save or load the same fields in the same folder")
    if peers.rank:
        return None
    stack.enter_context(folder.locked())
    return folder.header()


def _plain(attributes: Any) -> dict[str, Any]:
    def listed(value: Any) -> Any:
        if isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "biufU":
            return value.astype(float).tolist() if value.dtype.kind == "f" else value.tolist()
        raise TypeError(f"{brief(value)} is no number, string, list or dict")

    try:
        return json.loads(json.dumps({} if attributes is None else {**attributes}, default=listed))
    except (TypeError, ValueError, RecursionError) as error:
        raise refusal("option", "`attributes` is not a dict that JSON can hold", actual=str(error)) from None


def _chosen(plan: Any, storage: Storage, which: Any) -> dict[str, Chosen]:
    """By their names in the save."""

    def choose(key: object) -> Chosen:
        descriptor = descriptor_for(plan.law, key)
        name = name_in(plan.law, descriptor)
        if split := plan.split_collection(descriptor):
            return Chosen(descriptor, split.held, split)
        chosen = Chosen(descriptor, storage.find(name if plan.law.descriptors.get(name) is descriptor else descriptor))
        if chosen.kind == "relation" and "generation" not in chosen.held.arrays:
            raise refusal("storage", f"{name} is immutable, so it is not saved", hint="give its tables to `lm.prepare`")
        return chosen

    found: dict[str, Chosen] = {}
    if which is None:
        for name in plan.law.descriptors:
            with contextlib.suppress(LocalMathError):  # it has no storage that lasts and can change
                found[name] = choose(name)
        return found
    keys = which if isinstance(which, Iterable) and not isinstance(which, str) else [which]
    for key in keys:
        chosen = choose(which[key] if isinstance(which, Mapping) else key)
        name = key if isinstance(which, Mapping) else name_in(plan.law, chosen.descriptor)
        if not isinstance(name, str) or found.setdefault(name, chosen).descriptor is not chosen.descriptor:
            hint = 'name each one in a dict, such as `{"heat": u}`'
            raise refusal("option", f"{brief(name)} does not name one field", hint=hint)
    return found


def _arrays(
    plan: Any, peers: Peers, chosen: Chosen
) -> Iterator[tuple[str, tuple[int, ...], list[tuple[int, Box]], np.ndarray]]:
    """Each array's key, its shape, who writes which box of it, and this rank's values."""
    descriptor = chosen.descriptor

    def shared(key: str, index: tuple, values: np.ndarray, element: np.dtype) -> Any:
        share, inner = Share(peers, index), element.shape
        writers = {(*box, *boxes.whole(inner)): rank for rank, box in reversed(list(enumerate(share.boxes)))}
        pieces: list[tuple[int, Box]] = sorted((rank, box) for box, rank in writers.items() if boxes.volume(box))
        return key, share.shape + inner, pieces, share.boxed(index, values, element)

    if isinstance(descriptor, Field):
        yield shared("values", plan.owned(descriptor), plan.numpy(descriptor, local=True), descriptor.dtype)
        return
    if chosen.split:
        for key, _, index, values in chosen.split.arrays():
            yield shared(key, index, values, np.dtype((values.dtype, values.shape[1:])))
        return
    found = plan.numpy(descriptor, local=True)
    columns = vars(found) if isinstance(found, Contents) else found if isinstance(found, dict) else {"endpoints": found}
    for key, values in columns.items():
        if isinstance(values, np.ndarray):
            yield key, values.shape, [(0, boxes.whole(values.shape))] * bool(values.size), values


def _read_parts(folder: Folder, header: Mapping[str, Any], peers: Peers, name: str, chosen: Chosen) -> Any:
    """Of a split collection. None if the save would have to be converted, sorted or refused, which needs all of it."""
    collection, keys, store = chosen.split.collection, chosen.held.binding.keys, header["stores"].get(name)
    if store is None or store["kind"] != chosen.kind:
        return None
    arrays: dict[str, Saved] = store["arrays"]
    count, word = arrays["records"]["shape"][0], np.dtype(np.int64)
    wanted = {
        "records": (count, collection.dtype),
        "starts": (1 + (collection.groups.size if collection.groups else 1), word),
    }
    wanted |= (
        {"source_item": (count, word), "source_lane": (count, np.dtype(np.int32))} if collection.provenance else {}
    )
    wanted |= {"by": (count, keys.element)} if keys.dtypes else {}
    found = {key: (tuple(array["shape"]), dtype_of(array)) for key, array in arrays.items()}
    if count > collection.capacity or any(
        found.get(key) != ((n, *each.shape), each.base) for key, (n, each) in wanted.items()
    ):
        return None

    def read(key: str, index: tuple) -> np.ndarray:
        share, element = Share(peers, index), wanted[key][1]
        return share.owned(
            index, folder.read(header["token"], arrays[key], (*share.box, *boxes.whole(element.shape))), element
        )

    pieces, is_valid = chosen.split.pieces_from(count, read)
    return pieces if all(peers.all(is_valid)) else None


def _read(folder: Folder, header: Mapping[str, Any], name: str, chosen: Chosen, share: Share | None) -> Any:
    """What `set` will take, checked as `set` would check it."""
    descriptor, held, store = chosen.descriptor, chosen.held, header["stores"].get(name)
    if store is None or store["kind"] != chosen.kind:
        hint = 'choose what to load, with a list or a dict such as `{"name in the save": field}`'
        raise folder.refusal(f"it has no {chosen.kind} {name!r}", actual=brief(list(header["stores"])), hint=hint)

    def require(what: str, expected: object, actual: object) -> None:
        if expected != actual:
            hint = "prepare the law with the types and sizes that were saved"
            raise folder.refusal(f"{name} was saved with another {what}", expected=expected, actual=actual, hint=hint)

    arrays: dict[str, Saved] = store["arrays"]
    if share and isinstance(descriptor, Field):
        array, inner = arrays["values"], descriptor.dtype.shape
        require("type", descriptor.dtype.base, dtype_of(array))
        require("shape", share.shape + inner, tuple(array["shape"]))
        return folder.read(header["token"], array, (*share.box, *boxes.whole(inner)))
    values = {key: folder.read(header["token"], array, boxes.whole(array["shape"])) for key, array in arrays.items()}
    if isinstance(held.descriptor, Collection):
        require("type", held.descriptor.dtype.base, values["records"].dtype)
        require("shape", held.descriptor.dtype.shape, values["records"].shape[1:])
        contents = Contents(len(values["records"]), **values)
        collection_values(held.descriptor, held.binding.keys, contents, name)
        return contents
    replacement_tables(held.descriptor, values, held.arrays, name)
    return values
