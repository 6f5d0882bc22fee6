"""A slice of `tools/fuzz_python`."""

import re

from localmath.frontend.library import registry
from tools.fuzz_python import forms
from tools.fuzz_python.bodies import FIRST_WIDE
from tools.fuzz_python.cpython import quiet_globals
from tools.fuzz_python.judging import body, judge


def test_generated_bodies_agree_with_cpython(tmp_path):
    verdicts = {
        seed: judge(body(seed), tmp_path / f"seed{seed}.py")
        for seed in (*range(30), *range(FIRST_WIDE, FIRST_WIDE + 20))
    }
    assert not {seed: verdict.detail for seed, verdict in verdicts.items() if verdict.kind == "differs"}
    assert sum(verdict.kind == "agrees" for verdict in verdicts.values()) >= 40


def test_bodies_that_once_differed(tmp_path):
    """Bools in `np.fmin`, and `np.dot` of a number whose type depends on the path; then each listed difference."""
    seeds = (3273, 7567, 17534, 420, 1227, 10889, 12395, 17301, 18074)
    assert [judge(body(seed), tmp_path / f"seed{seed}.py").kind for seed in seeds] == ["agrees"] * len(seeds)


def test_the_fuzzer_notices_a_front_end_that_narrows(tmp_path, monkeypatch):
    monkeypatch.setattr("localmath.frontend.trace.unions.surely_fits", lambda number, dtype: True)
    assert any(judge(body(seed), tmp_path / f"seed{seed}.py").kind == "differs" for seed in range(200))


def test_every_call_has_a_form():
    text = " ".join(
        [
            *forms.OPERATORS,
            *forms.CHOICES,
            *forms.EXACT,
            *forms.ROUNDED,
            *forms.WIDE_EXACT,
            *forms.WIDE_ROUNDED,
            "range(",
        ]
    )
    names, called = quiet_globals(), set()
    for name in set(re.findall(r"(?<![\w.})\]])([a-z][\w.]*)\(", text)):
        if name.partition(".")[0] not in ("lm", "x"):
            called.add(eval(name, names))
    assert not [registry.name_of(function) for function in registry.KNOWN if function not in called]
    assert not [name for name in registry._METHODS if f".{name}(" not in text]
