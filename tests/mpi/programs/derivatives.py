"""A derivative on ranks has the bits of one process."""

from harness import case, compare

import localmath as lm

cells, one = lm.Space((12, 8)), lm.Space(1)
u, c, du, dc = (lm.Field(cells, float, name=name) for name in ("u", "c", "du", "dc"))
loss, dloss = lm.Field(one, float, name="loss"), lm.Field(one, float, name="dloss")


@lm.law(lm.periodic(cells))
def step(i, j):
    u[i, j] = (u[i - 1, j] + c[i, j] * u[i, j + 1]) / (1 + u[i, j] ** 2)


@lm.law(cells[1:-1, 1:-1])
def smooth(i, j):
    u[i, j] = c[i, j] * (u[i - 1, j] + u[i + 1, j] + u[i, j + 1]) / 3


@lm.law(cells)
def measure(i, j):
    loss[0] = lm.reduce(u[i, j] ** 2, order="tree")


def check(derivative):
    scratch = {each: lm.temporary() for each in derivative.descriptors.values() if each.is_scratch}
    return compare(derivative, scratch)[0]


@case
def forwards():
    check(lm.jvp(lm.sequence(lm.repeat(step, 5), measure), {u: du, c: dc, loss: dloss}))


@case
def backwards():
    prepared = check(lm.vjp(lm.sequence(step, lm.repeat(smooth, 3), measure), {u: du, c: dc, loss: dloss}))
    assert not any(stage["gathers"] or stage["pages"] for stage in lm.inspect(prepared)["ranks"]["stages"])


@case
def backwards_from_checkpoints():
    prepared = check(lm.vjp(lm.sequence(lm.repeat(step, 40), measure), {u: du, c: dc, loss: dloss}))
    ranks = lm.inspect(prepared)["ranks"]
    assert not any(stage["gathers"] or stage["pages"] for stage in ranks["stages"])
    assert any("checkpoints" in part["name"] for part in ranks["parts"])
