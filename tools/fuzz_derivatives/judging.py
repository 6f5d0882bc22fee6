"""Holds a law's derivatives to what they must be. Arrays and parameters go by name."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib import recfunctions

import localmath as lm

Values = Mapping[str, Any]
REFERENCE = {"backend": "reference"}
_STEP = 1e-6


def runner(law: lm.Law, values: Values, options: Values = REFERENCE) -> Callable[[Values], dict[str, Any]]:
    """Prepares once, for values of these shapes. Fields without a value are temporaries."""
    bindings, arrays = {}, {}
    for name, descriptor in law.descriptors.items():
        if isinstance(descriptor, lm.Field) and name in values:
            bindings[name] = arrays[name] = np.array(values[name])
        elif name in values and not isinstance(descriptor, lm.Parameter):
            bindings[name] = lm.allocate(values[name])
        elif isinstance(descriptor, lm.Field | lm.Collection) and not descriptor.is_scratch:
            bindings[name] = lm.temporary() if isinstance(descriptor, lm.Field) else lm.allocate()
    prepared = lm.prepare(law, bindings, **options)

    def run(given: Values) -> dict[str, Any]:
        for name, array in arrays.items():
            array[...] = given[name]
        try:
            prepared.run(**{name: given[name] for name in law.descriptors if name in given and name not in bindings})
        except lm.LocalMathError as error:
            return {name: array.copy() for name, array in arrays.items()} | {"failure": error.contract}
        return {name: array.copy() for name, array in arrays.items()}

    return run


def run(law: lm.Law, values: Values, options: Values = REFERENCE) -> dict[str, Any]:
    """The fields' final values, and under "failure" any contract."""
    return runner(law, values, options)(values)


def _floats(array: Any) -> list[np.ndarray]:
    """Views of its real numbers."""
    if array.dtype.names:
        return [part for name in array.dtype.names for part in _floats(array[name])]
    return [array.real, array.imag] if array.dtype.kind == "c" else [array] * (array.dtype.kind == "f")


def _flat(arrays: Values, names: Sequence[str]) -> np.ndarray:
    return np.concatenate([part.ravel() for name in names for part in _floats(np.asarray(arrays[name]))], dtype=float)


def _moved(values: Values, direction: Values, step: float) -> dict[str, Any]:
    moved = {name: np.array(values[name]) for name in direction}
    for name, array in moved.items():
        for part, change in zip(_floats(array), _floats(direction[name]), strict=True):
            part += step * change.reshape(part.shape)
    return {**values, **{name: array[()] for name, array in moved.items()}}


def _random(values: Values, names: Sequence[str], random: np.random.Generator) -> dict[str, Any]:
    arrays = {name: np.zeros_like(np.atleast_1d(values[name])) for name in names}
    for part in (part for array in arrays.values() for part in _floats(array)):
        part[...] = random.uniform(-1, 1, part.shape)
    return arrays


def _bits(array: Any) -> bytes:
    array = np.asarray(array)
    return (recfunctions.repack_fields(array) if array.dtype.names else array).tobytes()


def _require_same(found: Values, wanted: Values, what: str) -> None:
    assert found.get("failure") == wanted.get("failure"), f"{what}: {found.get('failure')}, not {wanted.get('failure')}"
    for name in wanted:
        assert _bits(found[name]) == _bits(wanted[name]), f"{what}: {name} is {found[name]}, not {wanted[name]}"


def partners_of(law: lm.Law, names: Sequence[str], prefix: str = "d") -> dict[str, lm.Field]:
    sources: Any = {name: law.descriptors[name] for name in names}
    spaces = {name: each.space if isinstance(each, lm.Field) else lm.Space(1) for name, each in sources.items()}
    return {name: lm.Field(spaces[name], each.dtype, name=prefix + name) for name, each in sources.items()}


def _within(law: lm.Law, pairs: Mapping[str, lm.Field], memory: int) -> lm.Law:
    """Or within the least that is accepted."""
    try:
        return lm.vjp(law, pairs, memory=memory)
    except lm.LocalMathError as error:
        return lm.vjp(law, pairs, memory=int(error.expected.removeprefix("at least ")))


def judge(
    law: lm.Law,
    values: Values,
    listed: Sequence[str],
    others: Sequence[Values] = (),
    memory: int | None = None,
    prefix: str = "d",
    rounding: float = 1e-10,
) -> str:
    """Raises AssertionError, or says "agrees", "fails" as the law does, or "rough" where differences tell nothing.

    `rounding` is the dot-product test's tolerance in float64. `others` are options of `lm.prepare` that must give
    the reference's bits, as must another `memory`.
    """
    pairs, random = partners_of(law, listed, prefix), np.random.default_rng(0)
    direction, weight = _random(values, listed, random), _random(values, listed, random)
    run_law = runner(law, values)
    plain, results = run_law(values), []
    for mode, seeds in ((lm.jvp, direction), (lm.vjp, weight)):
        given = {**values, **{prefix + name: array for name, array in seeds.items()}}
        results.append(found := run(derivative := mode(law, pairs), given))
        is_undone = "failure" in plain and mode is lm.vjp
        wanted = {name: given.get(name, plain.get(name)) for name in found} if is_undone else plain
        _require_same(found, wanted | {name: plain[name] for name in plain.keys() & {"failure"}}, mode.__name__)
        for options in others:
            compiled = runner(derivative, given, options)
            for _ in range(1 if "failure" in found else 2):  # the second run finds what the first left in the tapes
                _require_same(compiled(given), found, f"{mode.__name__} with {options}")
    if memory is not None:
        _require_same(run(_within(law, pairs, memory), given), found, f"memory={memory}")
    if "failure" in plain:
        return "fails"
    tangent, cotangent = (_flat(result, [prefix + name for name in listed]) for result in results)
    assert np.isfinite(tangent).all() and np.isfinite(cotangent).all(), f"not finite: {tangent}, {cotangent}"
    single = any(part.dtype == np.float32 for array in direction.values() for part in _floats(array))
    left, right = tangent * _flat(weight, listed), cotangent * _flat(direction, listed)
    slack = (1e-4 if single else rounding) * (np.abs(left).sum() + np.abs(right).sum())
    assert abs(left.sum() - right.sum()) <= slack, f"<w, Jv> is {left.sum()}, and <J'w, v> is {right.sum()}"

    step, tolerance = (1e-3, 3e-2) if single else (_STEP, 1e-4)
    points = [_moved(values, direction, -step), values, _moved(values, direction, step)]
    behind, here, ahead = (_flat({**point, **run_law(point)}, listed) for point in points)
    slopes = (here - behind) / step, (ahead - here) / step
    slack = tolerance * (1 + np.abs(slopes).max(initial=0))
    if np.abs(slopes[0] - slopes[1]).max(initial=0) > slack:
        return "rough"
    assert np.abs(tangent - sum(slopes) / 2).max(initial=0) <= slack, f"jvp is {tangent}, not {sum(slopes) / 2}"
    return "agrees"
