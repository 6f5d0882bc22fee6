"""A domain compiler on the explicit form: SymPy's evolution equations become a finite-difference law.

Space is the periodic box [0, 2 pi) on each axis, with central differences of any even order. Time is classical
Runge-Kutta. Run `python -m examples.finite_differences` to measure the order on the Taylor-Green vortex.
"""

import argparse
import inspect
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from sympy.core.function import AppliedUndef

import localmath as lm

# Each Runge-Kutta stage: when its slope is taken, the slope's weight, and how far the next probe goes along it.
RUNGE_KUTTA = ((0, 1 / 6, 1 / 2), (1 / 2, 1 / 3, 1 / 2), (1 / 2, 1 / 3, 1), (1, 1 / 6, None))

Stencil = dict[tuple[int, ...], float]


@dataclass(frozen=True)
class Equation:
    """The rate of change of an unknown, which is a function of time and then of each coordinate."""

    unknown: Any
    rate: Any
    origin: lm.SourceOrigin

    def refuse_unless(self, condition: object, message: str, hint: str) -> None:
        if not condition:
            raise lm.LocalMathError("type", message, origin=self.origin, hint=hint)


def equation(left: Any, right: Any) -> Equation:
    """`equation(u.diff(t), u.diff(x, 2))`. Refusals and failures at run time point at the line of this call."""
    caller = inspect.stack(context=0)[1]
    origin = lm.SourceOrigin(caller.filename, caller.lineno, label=str(left))
    unknown = getattr(left, "expr", None)
    made = Equation(unknown, sympy.sympify(right).doit(), origin)
    is_rate = isinstance(unknown, AppliedUndef) and len(unknown.args) > 1 and left == unknown.diff(unknown.args[0])
    made.refuse_unless(is_rate, "the left side is not a first derivative in time", "write it as u(t, x).diff(t)")
    return made


def stencil(orders: Sequence[int], accuracy: int, shape: Sequence[int]) -> Stencil:
    """The weight of each offset in a derivative of these orders: a product of central differences."""
    axes = []
    for order, extent in zip(orders, shape, strict=True):
        reach = (order + accuracy - 1) // 2 if order else 0
        offsets = range(-reach, reach + 1)
        weights = sympy.finite_diff_weights(order, offsets, 0)[order][-1]
        axes.append({k: w * (extent / (2 * sympy.pi)) ** order for k, w in zip(offsets, weights, strict=True) if w})
    return {
        offsets: float(math.prod(axis[k] for axis, k in zip(axes, offsets, strict=True)))
        for offsets in itertools.product(*axes)
    }


class Scheme:
    """`law` takes `steps` steps of `dt`. Each free symbol of the equations is a parameter too."""

    def __init__(self, equations: Sequence[Equation], shape: Sequence[int], accuracy: int = 2) -> None:
        if not equations or accuracy < 2 or accuracy % 2:
            raise ValueError("a scheme needs an equation, and an even order of accuracy")
        self.equations = {each.unknown.name: each for each in equations}
        self.time, *self.axes = equations[0].unknown.args
        for each in equations:
            self._check(each, len(shape))
        self.grid, self.accuracy = lm.Space(tuple(shape), name="grid"), accuracy
        self.clock = lm.Field(lm.Space(1), np.float64, name="clock")
        self.fields, self.probes, self.sums = (
            {name: lm.Field(self.grid, np.float64, name=name + suffix) for name in self.equations}
            for suffix in ("", "_probe", "_sum")
        )
        rates = sympy.Tuple(*(each.rate for each in equations))
        self.terms = sorted(rates.atoms(sympy.Derivative) | {each.unknown for each in equations}, key=str)
        self.constants = sorted(rates.free_symbols - {self.time, *self.axes}, key=str)
        self.parameters = [lm.Parameter(str(name), np.float64) for name in ("dt", *self.constants)]
        stages = [self._stage(number, *row) for number, row in enumerate(RUNGE_KUTTA)]
        self.law = lm.repeat(lm.Law(*stages, self._tick()), lm.Parameter("steps", np.int32))

    def _check(self, each: Equation, rank: int) -> None:
        each.refuse_unless(self.equations[each.unknown.name] is each, "an unknown has two equations", "remove one")
        name = each.unknown.name
        each.refuse_unless(
            name.isalnum() and name != "clock", f"{name} cannot name an unknown", "use a word, not clock"
        )
        fits = each.unknown.args == (self.time, *self.axes) and len(self.axes) == rank
        each.refuse_unless(fits, f"{each.unknown} does not fit the grid", "give all unknowns time and each axis")
        unknowns = [other.unknown for other in self.equations.values()]
        for function in each.rate.atoms(AppliedUndef):
            each.refuse_unless(function in unknowns, f"{function} has no equation", "add one, or substitute it")
        for term in each.rate.atoms(sympy.Derivative):
            in_space = term.expr in unknowns and set(term.variables) <= set(self.axes)
            each.refuse_unless(in_space, f"{term} is not an unknown's derivative in space", "add an unknown for it")
        for symbol in each.rate.free_symbols:
            each.refuse_unless(symbol.name not in ("dt", "steps"), f"the name {symbol} is taken", "rename the symbol")

    def _stage(self, number: int, when: float, weight: float, advance: float | None) -> lm.Stage:
        here, sources = lm.IdentityRelation(self.grid), self.probes if number else self.fields
        reads, stencils = {"clock": lm.Access(self.clock)}, {}
        for term in self.terms:
            unknown, variables = (term.expr, term.variables) if term.is_Derivative else (term, ())
            stencils[term] = stencil([variables.count(axis) for axis in self.axes], self.accuracy, self.grid.shape)
            around = lm.AffineRelation(self.grid, self.grid, list(stencils[term]))
            reads[str(term)] = lm.Access(sources[unknown.name], lm.BoundaryRelation(around, lm.PeriodicBoundary()))
        reads |= {field.name: lm.Access(field, here) for field in (*self.fields.values(), *self.sums.values())}
        written = [*self.probes.values(), *self.sums.values()] if advance else self.fields.values()

        def evaluate(item: Any, read: Mapping[str, Any], parameters: Mapping[str, Any]) -> dict[str, Any]:
            dt, results = parameters["dt"], {}
            places = zip(self.axes, lm.coordinates(), self.grid.shape, strict=True)
            values = {axis: index * (2 * math.pi / extent) for axis, index, extent in places}
            values[self.time] = read["clock"][0] + when * dt
            values |= {constant: parameters[constant.name] for constant in self.constants}
            for term, weights in stencils.items():
                values[term] = sum(w * read[str(term)][lane] for lane, w in enumerate(weights.values()))
            for name, each in self.equations.items():
                with lm.located(each.origin):
                    step = dt * _as_function(each.rate, list(values))(*values.values())
                    total = read[f"{name}_sum" if number else name][0] + weight * step
                    if advance:
                        results |= {f"{name}_sum": total, f"{name}_probe": read[name][0] + advance * step}
                    else:
                        lm.check(np.isfinite(total), f"{name} is no longer finite: try a smaller dt")
                        results[name] = total
            return results

        publications = {field.name: lm.Publication(field, here, lm.Unique()) for field in written}
        return lm.Stage(self.grid, reads, publications, evaluate, self.parameters, name=f"runge_kutta_{number}")

    def _tick(self) -> lm.Stage:
        def tick(item: Any, read: Mapping[str, Any], parameters: Mapping[str, Any]) -> dict[str, Any]:
            return {"clock": parameters["dt"]}

        return lm.Stage(self.clock.space, {}, {"clock": lm.Publication(self.clock, lm.Reduce())}, tick, self.parameters)

    def sample(self, expression: Any, time: float = 0.0) -> np.ndarray:
        """An expression's values on the grid."""
        places = np.meshgrid(*(np.arange(extent) * 2 * np.pi / extent for extent in self.grid.shape), indexing="ij")
        return np.broadcast_to(sympy.lambdify([self.time, *self.axes], expression)(time, *places), self.grid.shape)

    def prepare(self, initial: Mapping[Any, Any], **options: Any) -> lm.Prepared:
        """`initial` gives each unknown an expression. Read a result by its name: `prepared.numpy("u")`."""
        bindings = {self.fields[unknown.name]: lm.allocate(self.sample(value)) for unknown, value in initial.items()}
        bindings |= {field: lm.temporary() for field in (*self.probes.values(), *self.sums.values())}
        return lm.prepare(self.law, bindings | {self.clock: lm.allocate(0)}, **options)


def _as_function(expression: Any, terms: list[Any]) -> Callable[..., Any]:
    """SymPy prints NumPy calls, and symbolic values answer NumPy's ufuncs, so no tree walker is needed."""
    symbols = sympy.symbols(f"term:{len(terms)}")
    return sympy.lambdify(symbols, expression.xreplace(dict(zip(terms, symbols, strict=True))), "numpy")


def taylor_green_error(side: int, accuracy: int, backend: str = "cpu") -> float:
    """Navier-Stokes under the vortex's known pressure. Its velocity decays as exp(-2 nu t)."""
    t, x, y, nu = sympy.symbols("t x y nu")
    u, v = sympy.Function("u")(t, x, y), sympy.Function("v")(t, x, y)
    decay = sympy.exp(-2 * nu * t)
    exact = {u: sympy.sin(x) * sympy.cos(y) * decay, v: -sympy.cos(x) * sympy.sin(y) * decay}
    pressure = (sympy.cos(2 * x) + sympy.cos(2 * y)) / 4 * decay**2
    equations = [
        equation(w.diff(t), nu * (w.diff(x, 2) + w.diff(y, 2)) - u * w.diff(x) - v * w.diff(y) - pressure.diff(axis))
        for w, axis in ((u, x), (v, y))
    ]
    scheme, exact = Scheme(equations, (side, side), accuracy), {w: value.subs(nu, 0.1) for w, value in exact.items()}
    prepared = scheme.prepare(exact, backend=backend)
    prepared.run(steps=250, dt=0.002, nu=0.1)
    return max(np.abs(prepared.numpy(w.name) - scheme.sample(value, 0.5)).max() for w, value in exact.items())


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=("cpu", "cuda", "cuda-emulated", "reference"), default="cpu")
    backend = parser.parse_args(arguments).backend
    for accuracy in (2, 4, 6):
        coarse, fine = (taylor_green_error(side, accuracy, backend) for side in (32, 64))
        print(f"accuracy {accuracy}: errors {coarse:.2e} and {fine:.2e}, order {math.log2(coarse / fine):.2f}")


if __name__ == "__main__":
    main()
