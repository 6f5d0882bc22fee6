"""exp, log and tanh, without branches. Steps that cancel are written as `fma`, which fastmath does not regroup."""

import math

from localmath.passes.elementary.formats import CONSTANTS, FORMATS
from localmath.passes.elementary.terms import Term, fma, polynomial, where


def exp(x: Term) -> Term:
    """2^n exp(r), where x = n ln 2 + r."""
    form = FORMATS[x.type]
    lowest, highest = form.exp_range
    x = where(x < lowest, lowest, x)
    x = where(x > highest, highest, x)
    rounder = form.rounder + 2 * form.bias
    shifted = fma(x, 1 / math.log(2), rounder)
    n = shifted - rounder
    r = fma(n, -form.ln2[1], fma(n, -form.ln2[0], x))
    above_one = fma(r * r, polynomial(r, form.exp), r)
    # 2^n is two factors, each a normal number even where the result is not.
    exponents = shifted.reinterpreted()
    half = exponents >> 1
    first, second = ((exponent << form.fraction_bits).reinterpreted() for exponent in (half, exponents - half))
    return fma(above_one, first, first) * second


def log(x: Term) -> Term:
    """n ln 2 + 2 atanh(s), where x = 2^n (1 + f) with 1 + f between sqrt(1/2) and sqrt(2), and s = f / (2 + f)."""
    form = FORMATS[x.type]
    unit, root = 2.0**form.fraction_bits, form.bits_of(math.sqrt(0.5))
    subnormal = x < 2.0 ** (1 - form.bias)
    bits = where(subnormal, x * unit, x).reinterpreted() + (form.bits_of(1) - root)
    f = ((bits & form.fraction_mask) + root).reinterpreted() - 1
    # The exponent becomes a float by standing in the fraction of `unit`: AVX2 cannot convert 64-bit integers.
    shifted = ((bits >> form.fraction_bits) | form.bits_of(unit)).reinterpreted()
    n = shifted - where(subnormal, unit + form.bias + form.fraction_bits, x.like(unit + form.bias))
    s = f / (f + 2)
    z = s * s
    correction = fma(s, fma(z, polynomial(z, form.log), -f), n * form.ln2[1])
    result = fma(n, form.ln2[0], f + correction)
    special = where(x < 0, math.nan, where(x.equals(0), -math.inf, x))
    return where((x > 0) & (x < math.inf), result, special)


def tanh(x: Term) -> Term:
    size = abs(x)
    z = size * size
    near = fma(size * z, polynomial(z, FORMATS[x.type].tanh), size)
    far = x.like(1) - x.like(2) / (exp(size + size) + 1)
    return where(size < CONSTANTS["tanh_polynomial_end"], near, far).with_sign_of(x)
