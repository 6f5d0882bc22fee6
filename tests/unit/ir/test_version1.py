"""Stored text opens in every later release, and means what it meant."""

import hashlib
from pathlib import Path

import numpy as np

import localmath as lm
from localmath.dialects.law import LAW, Transfer

TEXT = (Path(__file__).parent / "version1.mlir").read_text()
WITH_EXTENTS = (Path(__file__).parent / "version1-extents.mlir").read_text()
KEYED = (Path(__file__).parent / "version1-keyed.mlir").read_text()
U = [1.0, 2.0, 4.0, 8.0, 16.0, 32.0]
KEY = [2, 0, 2, 1, 0, 2]
OPEN = [True, True, True, False, True, True]
CORNERS = [[0, 1], [1, 2], [2, -1], [0, 2], [1, 0], [-1, -1]]


def prepared_sample(prepare):
    bank = {"endpoints": [[0, 0], *CORNERS], "active": [True, False, *[True] * 5], "offsets": [1], "counts": [4]}
    values = {"u": U, "key": KEY, "open": OPEN, "corners": CORNERS, "bank": bank, "padded": [0, *[-1] * 6, 1]}
    values |= {"allowance": 7, "done": False}
    values |= dict.fromkeys(["ends", "load", "winner", "weighted", "places", "budget", "members"])
    law = lm.parse(TEXT)
    return prepare(law, {law.descriptors[name]: value for name, value in values.items()}), law.descriptors


def test_the_samples_are_frozen_and_have_every_op():
    assert hashlib.sha256(TEXT.encode()).hexdigest()[:16] == "e6d42bc081241d0e"
    assert hashlib.sha256(WITH_EXTENTS.encode()).hexdigest()[:16] == "50cc9be03a6a23c5"
    samples = Path(__file__).parent.glob("version1*.mlir")
    used = {op.name for sample in samples for op in lm.parse(sample.read_text()).module.walk()}
    # Transfers stand only in one rank's part of a law, which is not stored.
    assert {op.name for op in LAW.operations if not issubclass(op, Transfer)} <= used


def test_it_prints_as_text_that_reads_the_same():
    law = lm.parse(TEXT)
    assert lm.parse(law.to_mlir()).module.is_structurally_equivalent(law.module)


def test_the_sample_of_parts_and_rounds_is_frozen_and_keeps_its_meaning(run):
    text = (Path(__file__).parent / "version1-parts.mlir").read_text()
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == "cd324ee4aa0fe7ec"
    law = lm.parse(text)
    assert lm.parse(law.to_mlir()).module.is_structurally_equivalent(law.module)
    assert run(law, {"u": range(6), "digits": 0})("digits").tolist() == [42_53]


def test_the_sample_of_keep_is_frozen_and_keeps_its_meaning(run):
    text = (Path(__file__).parent / "version1-keep.mlir").read_text()
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == "2514f1b2b38db1e3"
    law = lm.parse(text)
    assert lm.parse(law.to_mlir()).module.is_structurally_equivalent(law.module)
    held = {"log": [7], "bins": {"records": [7, 8], "starts": [0, 1, 2]}, "queue": {"records": [7, 8], "by": [-1, 5]}}
    got = run(law, held)
    assert [got(name).records.tolist() for name in held] == [[7, 0, 1, 2], [7, 0, 2, 8, 1], [2, 7, 1, 0, 8]]


def test_the_sample_of_loops_without_a_bound_is_frozen_and_keeps_its_meaning(run):
    text = (Path(__file__).parent / "version1-loops.mlir").read_text()
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == "59e11b9857a658b3"
    law = lm.parse(text)
    assert lm.parse(law.to_mlir()).module.is_structurally_equivalent(law.module)
    starts = [-3, 2, 5, 300]
    assert run(law, {"n": starts})("n").tolist() == [sum(range(n)).bit_length() + 100 * max(n, 0) for n in starts]


def test_the_sample_of_partial_writes_is_frozen_and_keeps_its_meaning(run):
    text = (Path(__file__).parent / "version1-places.mlir").read_text()
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == "68aafd45aaf4525a"
    law = lm.parse(text)
    assert lm.parse(law.to_mlir()).module.is_structurally_equivalent(law.module)
    got = run(law, {"cell": 9, "rows": 9})
    assert got("cell")["last"].tolist() == [3] and got("cell")["bins"].tolist() == [[9, 11, 13]]
    assert got("rows").tolist() == [[0, 9], [1, 1], [2, 9], [1, 3]]


def test_the_sample_of_a_keyed_collection_is_frozen_and_keeps_its_meaning(run):
    assert hashlib.sha256(KEYED.encode()).hexdigest()[:16] == "ac354c098485dd94"
    law = lm.parse(KEYED)
    assert lm.parse(law.to_mlir()).module.is_structurally_equivalent(law.module)
    records = run(law, {"x": [3, -1, 3, 5], "c": {(0, 1): 2, (5, 1): -2}})("c").records
    assert (records["key"].tolist(), records["value"].tolist()) == ([[-1, 1], [0, 1], [3, 1]], [2, 2, 4])


def test_the_sample_of_extents_keeps_its_meaning(backend):
    left = np.zeros(4, np.int64)
    law = lm.parse(WITH_EXTENTS)
    prepared = lm.prepare(law, {law.descriptors["left"]: lm.allocate(left)}, backend=backend)
    prepared.run()
    assert prepared.numpy(law.descriptors["left"]).tolist() == [3, 2, 1, 0]


def test_it_keeps_its_meaning(prepare, fails):
    prepared, descriptors = prepared_sample(prepare)
    prepared.run(scale=0.5, rounds=2, first=5, enabled=True)

    def result(name):
        return prepared.numpy(descriptors[name]).tolist()

    assert np.transpose(result("ends")).tolist() == [
        [-1, 0, 1, 2, 3, 4],  # affine
        [5, 0, 1, 2, 3, 4],  # periodic
        [1, 2, -1, 4, 5, -2],  # masked, and exterior
        [1, 2, 3, 4, 5, -4],  # ghost 1
        [-1, 2, -1, 2, -1, -1],  # packed: row 0 is inactive, and four are counted
        [-1, 0, -1, 1, 0, -1],  # optional index
        [0, 1, 2, -1, 1, -1],  # masked
        [1, 2, -1, 2, 0, -1],  # selected
        [2, 4, 2, -1, 4, 2],  # an index composed with its inverse
        [1, 2, -1, 4, 5, -1],  # product
        [2, 2, 1, 2, 2, 0],  # the lanes of a fixed relation
    ]
    u = U
    for _ in range(2):
        u = [u[0], *((u[i - 1] + u[(i + 3) % 6]) / 2 for i in range(1, 5)), u[5]]
    assert result("u") == u == [1, 3, 20.25, 9, 5.5, 32]
    assert result("load") == [100 - 3 - 5.5, 100, 100 - 1 - 20.25]
    assert result("winner") == [(4, 5.5), (-1, 0), (2, 20.25)]
    assert result("weighted") == [3 + 55, 0, 1 + 202.5]
    assert result("places") == [[2, 4 + 5], [0, 2], [3, 4 + 1], [-1, 4], [1, 4 + 3], [-1, -2]]
    assert (result("budget"), result("done")) == ([7 - 0 - 1 - 4], [True])

    prepared.set(descriptors["u"], np.float32([0, 0, np.nan, 0, 0, 0]))
    with fails("invalid_value", "u is not a number") as caught:
        prepared.run(scale=1, rounds=1, first=0, enabled=True)
    assert (caught.value.item, caught.value.origin.file, caught.value.origin.line) == (3, "model.py", 12)
