"""Names, messages and file names are data in IR, C, CUDA and PTX, whatever characters they hold."""

import numpy as np
import pytest

import localmath as lm
from localmath.backends.cpu import emit_c
from localmath.backends.cuda import emit_cuda, emit_ptx
from localmath.dialects.text import from_text, to_text
from localmath.runtime.lowering import lower

AWKWARD = 'a"; */ MARKER(); /* \\\n#error MARKER\r\0 %s ??/ {} // ----- Ω😀\\'
RESERVED = ["for", "int", "i64", "NAN", "lm_run", "arguments", "status", "since", "threadIdx", "sqrtf", "k1", "0", "_"]


def awkward_law():
    items = lm.Space(5, tag=AWKWARD, name=f"{AWKWARD} space")
    record = np.dtype([(AWKWARD, np.int64), ("for", np.int64)])
    target = lm.Field(items, record, name=AWKWARD)
    sources = [lm.Field(items, np.int64, name=name) for name in RESERVED]
    same = lm.IdentityRelation(items, name=f"{AWKWARD} relation")

    def evaluate(item, reads, parameters):
        total = sum(reads[name][0] for name in RESERVED)
        lm.check(item != parameters["unlucky"], AWKWARD)
        return {"out": (total, item)}

    stage = lm.Stage(
        items,
        reads={source.name: lm.Access(source, same) for source in sources},
        publications={"out": lm.Publication(target, same, lm.Unique())},
        evaluator=evaluate,
        parameters=[lm.Parameter("unlucky", np.int64)],
        origin=lm.SourceOrigin(f"{AWKWARD}.dsl", 7, label=AWKWARD),
    )
    return lm.Law(stage)


def test_they_survive_text_and_reach_the_results(prepare, fails):
    law = lm.parse(awkward_law().to_mlir())
    values = {law.descriptors[name]: 2**number for number, name in enumerate(RESERVED)}
    prepared = prepare(law, values | {law.descriptors[AWKWARD]: None})
    prepared.run(unlucky=-1)
    assert prepared.numpy(law.descriptors[AWKWARD])[AWKWARD].tolist() == [2 ** len(RESERVED) - 1] * 5
    with fails("assertion") as caught:
        prepared.run(unlucky=3)
    assert (caught.value.message, caught.value.item) == (AWKWARD, 3)


@pytest.mark.parametrize(("target", "emit"), [("cpu", emit_c), ("cuda", emit_cuda), ("cuda", emit_ptx)])
def test_they_are_inert_at_every_level(target, emit):
    if emit is emit_ptx:
        pytest.importorskip("cuda.bindings")

    def reads_back(name, module):
        text = to_text(module)
        assert text.isascii() and to_text(from_text(text), locations=False) == to_text(module, locations=False), name

    module = awkward_law().module.clone()
    lower(module, target, observe=reads_back)
    source = emit(module)
    assert source.isascii() and "\0" not in source
    assert not any(fragment in source for fragment in ("MARKER(", "#error MARKER", "??/", '"; */'))
