"""Every call and operator of the notation, as text with holes.

A hole is a letter: N a number, E a number or a vector, V a vector of three, C a condition, K a position in 0..2, T a
type's name. The letters U and M are an argument as it is: a vector or a matrix, whose small entries add up exactly.
"""

import math

import numpy as np

from localmath.dialects.scalars import DTYPE_NAMES

TYPE_NAMES = [f"np.{dtype.type.__name__}" for dtype in DTYPE_NAMES]


def _calls(module: str, names: str, arguments: str) -> list[str]:
    found = {"np": np, "math": math}.get(module)
    return [f"{module}.{name}({arguments})" for name in names.split() if found is None or hasattr(found, name)]


def _lines(text: str) -> list[str]:
    return [form.strip() for line in text.strip().splitlines() for form in line.split(" ; ")]


OPERATORS = [
    *(f"({{E}} {symbol} {{E}})" for symbol in "+ - * + - * / // % & | ^ << >> < <= == != > >=".split()),  # noqa: SIM905
    *_lines("(-{E}) ; (+{E}) ; (~{E}) ; abs({E}) ; (not {N}) ; ({N} < {N} <= {N}) ; ({E} ** 2) ; (-{N} in ({N}, {N}))"),
]

CHOICES = _lines("""
    ({N} if {C} else {N}) ; ({N} if {C} else {N}) ; ({N} and {N}) ; ({N} or {N}) ; ({N}, {N}, {N})[{K}]
    max({N}, {N}) ; min({N}, {N}) ; max([{N}, {N}, {N}]) ; min(({N}, {N}), key=lambda value: value % 3)
    sorted([{N}, {N}, {N}])[{K}] ; next((value for value in ({N}, {N}) if value > 2), {N}) ; lm.where({C}, {N}, {N})
    max(({N}, {N}) * 6) ; (({N}, {N}, {N}) * 4)[{K} * 4] ; min(filter(None, ({N}, {N})), default={N})
    operator.getitem(({N}, {N}, {N}), {K}) ; ({V} if {C} else {V})
""")
"""The result is one of the values in the holes N or V."""

EXACT = [
    *_calls("np", "negative positive sign absolute fabs square reciprocal invert bitwise_count sqrt", "{E}"),
    *_calls("np", "floor ceil trunc rint round around isnan isinf isfinite signbit logical_not", "{E}"),
    *_calls("np", "degrees radians deg2rad rad2deg array asarray copy zeros_like ones_like ndim", "{E}"),
    *_calls("np", "add subtract multiply divide floor_divide remainder fmod fmin fmax minimum maximum", "{E}, {E}"),
    *_calls("np", "bitwise_and bitwise_or bitwise_xor left_shift right_shift copysign heaviside isclose", "{E}, {E}"),
    *_calls("np", "less less_equal greater greater_equal equal not_equal allclose", "{E}, {E}"),
    *_calls("np", "logical_and logical_or logical_xor", "{E}, {E}"),
    *_calls("np", "sum prod mean min max amin amax any all argmin argmax count_nonzero cumsum sort flip", "{V}"),
    *_calls("np", "ravel squeeze", "{V}"),
    *_calls("math", "floor ceil trunc sqrt fabs isnan isinf isfinite degrees radians signbit", "{N}"),
    *_calls("math", "copysign fmod isclose fmin fmax", "{N}, {N}"),
    *_calls("math", "fma", "{N}, {N}, {N}"),
    *_calls("operator", "neg pos invert abs not_", "{N}"),
    *_calls("operator", "add sub mul truediv floordiv mod and_ or_ xor lshift rshift lt le gt ge eq ne", "{E}, {E}"),
    *(f"{name}({{N}})" for name in ("int", "float", "bool", "round", *TYPE_NAMES)),
    *(f"{{V}}.{name}()" for name in "sum prod mean min max any all argmin argmax cumsum copy ravel flatten".split()),  # noqa: SIM905
    *_lines("""
    divmod({N}, {N})[{K} % 2] ; np.divmod({N}, {N})[{K} % 2] ; round({N}, 1) ; round({N}, 2) ; round({N}, -1)
    ({N} ** int({K} + 1)) ; pow({N}, np.uint8({K})) ; operator.pow({N}, 2) ; np.power({N}, 2) ; np.round({E}, 1)
    (2 ** (int({N} % 9) - 4)) ; (2 ** -i) ; (2 ** (i * 9)) ; ((-1) ** (int({N} % 5) - 2)) ; (1 / 2 ** i)
    (x if {C} else y) ; max(x, y) ; min(w, x) ; ({N} in range(2, 200, 3)) ; operator.contains(({N}, {N}), -{N})
    np.where({C}, {E}, {E}) ; np.clip({E}, {N}, {N}) ; {V}.clip({N}, {N}) ; np.dot({N}, {E}) ; np.inner({N}, {N})
    np.array([{N}, {N}, {N}]) ; np.array([{N}, {N}, 1]) ; np.array([{N}, {N}, {N}], {T}) ; np.full(3, {N})
    np.full_like({V}, {N}) ; np.zeros(3) ; np.ones(3, {T}) ; np.empty(3).size ; np.empty_like({V}).ndim
    np.shape({V})[0] ; {V}[{K}] ; {V}[-1] ; {V}[::-1] ; {V}[slice(None, None, -1)] ; {V}.T ; {V}.astype({T})
    {V}.tolist()[{K}] ; {V}[1].item() ; {V}.round(1) ; {V}.squeeze() ; int({N}).bit_count() ; x.view(np.int32)
    np.sum({V}, dtype={T}) ; np.sum([{N}, {N}]) ; np.max([{N}, {N}]) ; np.mean([{N}, {N}]) ; np.prod(({N}, {N}))
    np.argsort({V}, kind="stable") ; {V}.argsort(kind="stable") ; np.diff({V})[0] ; np.roll({V}, 1)
    np.append({V}, {N})[1:] ; np.concatenate([{V}, {V}])[1::2] ; np.stack([{V}, {V}])[1] ; np.hstack([{N}, {V}])[:3]
    np.vstack([{V}, {V}])[0] ; np.column_stack([{V}, {V}])[:, 1] ; np.tile({N}, 3) ; np.repeat({V}, 2)[1:4]
    np.reshape({V}, (3, 1))[:, 0] ; {V}.reshape(1, 3)[0] ; np.expand_dims({V}, 0)[0] ; np.diag({V})[{K}]
    np.transpose({M})[{K}] ; {M}.transpose()[0] ; np.swapaxes({M}, 0, 1)[1] ; {M}.swapaxes(0, 1)[2]
    np.moveaxis({M}, 0, 1)[0] ; np.diagonal({M}) ; {M}.diagonal() ; np.triu({M})[1] ; np.tril({M})[1]
    np.trace({M}) ; {M}.trace() ; {M}.sum(axis=0) ; np.max({M}, axis=1) ; np.outer({V}, {V})[{K}]
    np.cross({U}, {U}) ; ({U} @ {U}) ; ({M} @ {U}) ; operator.matmul({U}, {M}) ; np.matmul({M}, {M})[{K}]
    np.dot({U}, {U}) ; {U}.dot({M}) ; np.inner({U}, {U}) ; np.vdot({U}, {U}) ; np.kron({V}, {V})[2:5]
    np.tensordot({M}, {U}, 1) ; np.einsum("ij,j->i", {M}, {U}) ; np.linalg.norm({U}) ; np.linalg.norm({V}, np.inf)
    np.polyval((1, 2, 3), {E}) ; np.polyval({V}, {N}) ; np.polyval((0.5, {N}), {N})
    np.searchsorted((0.1, 2, 7), {N}) ; np.searchsorted(np.sort({U}), {N}, side="right")
    np.unravel_index({K} + 2, (2, 3))[1] ; np.ravel_multi_index(({K}, 1), (3, 300))
    sum(({N}, {N}, {N})) ; sum({V}, {N}) ; math.prod(({N}, {N})) ; math.prod({V}) ; any({V}) ; all(({N}, {N}))
    len({V}) ; tuple({V})[1] ; list(reversed({V}))[0] ; sum(map(abs, {V})) ; isinstance({N}, complex)
    sum(k * value for k, value in enumerate({V})) ; sum(first * second for first, second in zip({V}, {V}))
    functools.reduce(operator.sub, {V}) ; functools.partial(operator.mul, {N})({N}) ; (type({N}) is str)
    list(itertools.accumulate({V}))[2] ; list(itertools.chain({V}, [{N}]))[1] ; list(itertools.pairwise({V}))[1][0]
    sum(j * k for j, k in itertools.product({V}, (1, 2))) ; list(itertools.combinations({V}, 2))[2][0]
    list(itertools.permutations({V}))[3][1] ; sum({N} * j + k for j, k in np.ndindex(2, 2))
    np.arange(3) ; np.linspace(0, 1, 3) ; np.eye(3)[{K}] ; np.identity(3)[1] ; np.nextafter(1, 2)
    np.finfo(np.float32).eps ; np.iinfo(np.int16).max ; np.dtype({T}).itemsize ; np.result_type({T}, np.int8).itemsize
    math.comb(9, 4) ; math.perm(5, 2) ; math.factorial(6) ; math.gcd(12, 18) ; math.lcm(4, 6) ; math.isqrt(99)
    math.gamma(3.5) ; math.lgamma(3.5) ; math.erfc(0.5) ; math.ldexp(3, 2) ; math.frexp(6)[1] ; math.fsum((0.1, 0.2))
    math.nextafter(1, 2)
    """),
]

ROUNDED = [
    *_calls("np", "exp log sin cos tanh tan arcsin arccos arctan sinh cosh arcsinh arccosh arctanh", "{E}"),
    *_calls("np", "exp2 expm1 log2 log10 log1p cbrt", "{E}"),
    *_calls("np", "arctan2 hypot power", "{E}, {E}"),
    *_calls("np", "var std", "{U}"),
    *_calls("math", "exp log sin cos tanh tan asin acos atan sinh cosh asinh acosh atanh", "{N}"),
    *_calls("math", "exp2 expm1 log2 log10 log1p cbrt erf", "{N}"),
    *_calls("math", "atan2 hypot pow log", "{N}, {N}"),
    *_lines("""
    ({E} ** {N}) ; ({N} ** 0.5) ; ({N} ** -1) ; ({N} ** 3) ; ({N} ** -1.5) ; (10 ** (int({N} % 9) - 4))
    math.dist(({N}, {N}), ({N}, {N})) ; math.dist({U}, {U}) ; math.hypot({N}, {N}, {N}) ; {U}.var() ; {U}.std()
    np.logaddexp({U}, 3) ; np.linalg.det({M}) ; np.linalg.inv({M})[{K}] ; np.linalg.solve({M}, {U})
    np.interp({N}, (0, 2, 300), (1, 5, 9))
    """),
]
"""The manual lets these differ from Python's in their last places, so nothing more is computed from them."""

WIDE_EXACT = [
    *_calls("np", "real imag conjugate", "{E}"),
    *_calls("np", "float16 complex64 complex128 iscomplexobj", "{N}"),
    *_calls("cmath", "isnan isinf isfinite", "{N}"),
    *_calls("np", "median ptp gradient cumprod nansum nanmean nanmin nanmax trapezoid", "{U}"),
    *_lines("""
    complex({N}) ; complex({N}, {N}) ; np.complex64({N}, {N}) ; ({N}).real ; ({N}).imag ; ({N}).conjugate() ; {V}.conj()
    ({E} * 1j) ; ({E} + (0.5 - 2j)) ; {V}.astype(np.float16) ; {V}.astype(np.complex64)
    TABLE[{K}] ; (TABLE * {N}) ; GRID[i, {K} * 9] ; GRID[{K}, 2:5] ; ROWS[{K}][1] ; PRICES[{K} * 7] ; PRICES.get({N}, 9)
    ({N} in PRICES) ; lm.random.integers(3, i, {K}, high=9) ; lm.random.uniform(w, i, dtype=np.float16)
    np.convolve({U}, {U}, "same") ; np.convolve({U}, (1, 2))[1:] ; np.trapezoid({U}, {U}) ; {U}.cumprod()
    np.median({M}) ; np.average({U}, weights=(1, 2, 1)) ; np.average({M}, 0, (1, 2, 1))
    math.isqrt(int({N} % 999)) ; np.gcd({K}, int({N} % 99)) ; math.gcd(int({N} % 999), 360)
    next(k for k in itertools.count(2) if k * k > {K} + 8)
    lm.random.normal(i, {K}, dtype=np.float32, shape=3) ; lm.random.bits(q, n)[1:] ; np.float16(f).view(np.int16)
    """),
]
WIDE_ROUNDED = [
    *_calls("cmath", "exp sqrt log log10 sin cos tan sinh cosh tanh phase", "{N}"),
    *_calls("np.linalg", "svdvals eigvalsh", "{M}"),
    *_lines("""
    math.erfc({N}) ; np.var({U}, ddof=1) ; {M}.std(0, ddof=1) ; np.quantile({U}, 0.3) ; np.percentile({M}, (9, 75, 99))
    np.angle({E}) ; cmath.polar({N})[0] ; cmath.rect({N}, {N}) ; np.linalg.svd({M}).S ; np.linalg.qr({M}).R[{K}]
    (lambda values, axes: axes * values @ axes.T)(*np.linalg.eigh({M}))[{K}] ; np.linalg.cholesky({M})[2]
    """),
]
"""With complex numbers, float16, captured tables, random numbers and decompositions: see `bodies.FIRST_WIDE`."""

STATIC_EFFECTS = _lines("""
    order.pop() ; order.pop(0) ; {L}.pop() ; len({L}) ; {L}[{S}] ; (t := {S}) ; t ; 0 ; 1 ; -1 ; {L}.count({S})
    ({S} + {S}) ; ({S} if {S} else {S}) ; max({S}, {S}) ; len({L} + [{S}]) ; sum({L}, {S}) ; ({L} == [{S}])
""")
LISTS = _lines("order ; order ; rows[{S} % 2] ; rows[0] ; rows[-1] ; rows.pop()")
CHANGES = _lines("""
    {L}.append({S}) ; {L}.insert({S}, {S}) ; {L}.extend([{S}, {S}]) ; {L}[{S}] = {S} ; {L}[{S}] += {S} ; t += {S}
    {L}.reverse() ; {L}.sort(reverse={S} > 0) ; t = {S} ; rows[{S} % 2] += [{S}] ; t, {L}[{S}] = {S}, {S}
    {L}[{S}] = t = {S} ; grid[{S} % 2][{S} % 2] += {S} ; grid[{S} % 2].fill({S}) ; rows.append([{S}, 1])
""")
"""Statements whose parts have effects, in which S is a static integer and L a list."""
