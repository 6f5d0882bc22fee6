"""`localmath run`."""

from __future__ import annotations

import contextlib
import zipfile
from argparse import Namespace
from collections.abc import Collection as Names
from collections.abc import Iterator
from typing import Any

import numpy as np

from localmath.cli.files import read_arrays, read_law, replacing
from localmath.cli.models import given_extents, require_name, temporaries_in, with_storage
from localmath.diagnostics import Collector, LocalMathError
from localmath.dialects import law as ops
from localmath.frontend import Collection, Descriptor, Field, Law, Parameter
from localmath.runtime.binding.extents import Extents
from localmath.runtime.binding.fields import bind_field
from localmath.runtime.binding.kinds import allocate, temporary
from localmath.runtime.complex_parameters import ComplexParameters
from localmath.runtime.plan import prepare
from localmath.runtime.prepared import Prepared

_HINTS = {
    "missing_binding": "give each one with `--bind NAME=FILE.npy`",
    "uninitialized": "give its first values with `--bind NAME=FILE.npy` or `--bind NAME=0`",
    "storage": "save the array with this type and shape",
    "parameter": "give each parameter with `--param NAME=VALUE`, as a number of its type within its bounds",
}


def command(options: Namespace) -> None:
    law = read_law(options.file, options.passes)
    stored = [
        name for name, op in ops.declarations(law.interface).items() if ops.has_storage(op) and name != ops.PRINTED
    ]
    declared = [name for name, descriptor in law.descriptors.items() if isinstance(descriptor, Parameter)]
    declared += ComplexParameters(law).parts
    sources, texts = _pairs(options.bind, stored, "--bind"), _pairs(options.param, declared, "--param")
    parameters = {name: _number(text, f"--param {name}") for name, text in texts.items()}
    for name in set(options.temporary) & set(sources):
        raise LocalMathError(
            "usage", f"{name} is both bound and temporary", hint="give --bind or --temporary, not both"
        )
    temporaries = [name for name in temporaries_in(with_storage(law, options.temporary)) if name not in sources]
    results = [name for name in stored if name in ops.written_storage(law.interface) and name not in temporaries]
    if options.out and options.out.endswith(".npy") and len(results) != 1:
        raise LocalMathError("usage", "a .npy file holds one result", actual=results, hint="write to a .npz file")

    with _hints_for_flags():
        bindings: dict[str, Any] = {name: allocate() for name in results} | {name: temporary() for name in temporaries}
        with Collector() as errors:
            for name, source in sources.items():
                with errors.attempt():
                    bindings[name] = allocate(_values(law, name, source))
                    if not law.extents:
                        _require_exact(law.descriptors[name], bindings[name].values, f"{name} in {source}")
        extents = given_extents(law, options.extent)
        if law.extents:
            solved = Extents(law, {law.descriptors[name]: (name, value) for name, value in bindings.items()}, extents)
            for name, source in sources.items():
                _require_exact(solved.sized(law.descriptors[name]), bindings[name].values, f"{name} in {source}")
        prepared = prepare(law, bindings, options.backend, options.threads, fastmath=options.fastmath, extents=extents)
        if options.profile:
            print(prepared.profile(**parameters))
        else:
            prepared.run(**parameters)

    if options.out in (None, "-"):
        for name, array in _arrays(prepared, results):
            print(f"{name} = {np.array2string(array, prefix=f'{name} = ', threshold=200)}")
    elif options.out.endswith(".npy"):
        with replacing(options.out) as file:
            np.save(file, next(_arrays(prepared, results))[1])
    else:
        kept = [name for name in stored if name in bindings and name not in temporaries]
        _save(options.out, _arrays(prepared, kept))


def _pairs(texts: list[str], known: Names[str], flag: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts:
        if "=" not in text:
            raise LocalMathError("usage", f"{flag} takes a name and a value", expected="NAME=VALUE", actual=text)
        name = max((name for name in known if text.startswith(f"{name}=")), key=len, default=text.partition("=")[0])
        require_name(name, known, flag)
        if name in pairs:
            raise LocalMathError("usage", f"{flag} gives {name} twice", hint="give it once")
        pairs[name] = text[len(name) + 1 :]
    return pairs


def _number(text: str, what: str | None = None) -> bool | int | float | complex | None:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for kind in (int, float, complex):
        with contextlib.suppress(ValueError):
            return kind(text)
    if what is not None:
        raise LocalMathError("usage", f"{what} is not a number", expected="a number, true or false", actual=repr(text))
    return None


def _values(law: Law, name: str, source: str) -> Any:
    """A `.npz` file holds the array under its name, as `--out` writes it; or a record's members; or tables."""
    if (number := _number(source)) is not None:
        return number
    descriptor, values = law.descriptors[name], read_arrays(source)
    if isinstance(values, dict) and name in values and isinstance(descriptor, Collection):
        columns = {key.removeprefix(f"{name}."): array for key, array in values.items() if key.startswith(f"{name}.")}
        return {"records": values[name], **columns}
    if isinstance(values, dict) and not (
        isinstance(descriptor, Field) and set(values) == set(descriptor.dtype.names or ())
    ):
        if name in values:
            values = values[name]
        elif len(values) == 1:
            (values,) = values.values()
        elif isinstance(descriptor, Field) and descriptor.dtype.names is None:
            raise LocalMathError("file", f"{source} has no array named {name}", actual=list(values))
    return values


def _require_exact(descriptor: Descriptor, values: Any, what: str) -> None:
    """A file must match its field exactly, as a borrowed array must."""
    if isinstance(descriptor, Field) and not isinstance(values, int | float | complex):
        bind_field(descriptor, values, what)


@contextlib.contextmanager
def _hints_for_flags() -> Iterator[None]:
    try:
        yield
    except LocalMathError as error:
        for each in (error, *error.others):
            each.hint = _HINTS.get(each.key, each.hint)
        raise


def _arrays(prepared: Prepared, names: list[str]) -> Iterator[tuple[str, np.ndarray]]:
    for name in names:
        descriptor = prepared.law.descriptors[name]
        if isinstance(descriptor, Field):
            yield name, prepared.numpy(descriptor)
        elif isinstance(descriptor, Collection):
            columns = dict(vars(prepared.numpy(descriptor)))
            yield name, columns.pop("records")
            yield from (
                (f"{name}.{part}", np.asarray(column)) for part, column in columns.items() if column is not None
            )


def _save(path: str, arrays: Iterator[tuple[str, np.ndarray]]) -> None:
    """As `np.savez` does, which would take an array named `file` for its own argument."""
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
