"""Breadth-first search of a graph in compressed sparse rows: every position of the 8-puzzle."""

import itertools
from collections.abc import Sequence

import numpy as np

import localmath as lm
from examples.gallery.common import Model, launch, new_parser, picture

PUBLISHED = (181_440, 31, 2)  # Reinefeld, 1993: solvable positions, the most moves, and the positions that need them
UNSEEN = -1


def puzzle(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every board, with 0 for the gap and the solved one first; where each one's moves start; and where they lead."""
    cells = rows * columns
    boards = np.array(list(itertools.permutations(range(cells))))
    weights = cells ** np.arange(cells)[::-1]
    codes, gap = boards @ weights, boards.argmin(axis=1)
    row, column = np.divmod(gap, columns)
    is_legal = np.column_stack([row > 0, column > 0, column < columns - 1, row < rows - 1])
    board, direction = np.nonzero(is_legal)
    tile = gap[board] + np.array([-columns, -1, 1, columns])[direction]
    moved = codes[board] + boards[board, tile] * (weights[gap[board]] - weights[tile])
    return boards, np.concatenate([[0], np.cumsum(is_legal.sum(axis=1))]), np.searchsorted(codes, moved)


def build(starts: np.ndarray, targets: np.ndarray) -> Model:
    """One execution finds each vertex's `depth` below `source`, and its `parent`. No edge may be double."""
    n, one = lm.Extent("n"), lm.Space(1)
    vertices, frontier = lm.Space(n, name="vertices"), lm.Collection(np.int32, n, provenance=False)
    start, target = lm.Field(lm.Space(n + 1), np.int32), lm.Field(lm.Space(lm.Extent("edges")), np.int32)
    depth, parent, done = lm.Field(vertices, np.int32), lm.Field(vertices, np.int32), lm.Field(one, np.bool_)

    @lm.law(vertices)
    def begin(v: int, *, source: np.int32) -> None:
        depth[v], parent[v] = 0 if v == source else UNSEEN, UNSEEN
        if v == source:
            frontier.append(v)

    @lm.law(frontier)
    def claim(k: int) -> None:
        v = frontier.records[k]
        for w in target[start[v] : start[v + 1]]:
            if depth[w] == UNSEEN:
                parent[w] = lm.reduce(v, op=max)

    @lm.law(frontier)
    def advance(k: int) -> None:
        v = frontier.records[k]
        for w in target[start[v] : start[v + 1]]:
            if parent[w] == v:
                frontier.append(w)

    @lm.law(frontier)
    def mark(k: int) -> None:
        w = frontier.records[k]
        depth[w] = depth[parent[w]] + 1

    @lm.law(one)
    def look(i: int) -> None:
        done[i] = lm.count(frontier) == 0

    law = lm.sequence(begin, lm.repeat(lm.sequence(claim, advance, mark, look), 2**31, until=done))
    given = {start: starts, target: targets, depth: None, parent: None, frontier: None, done: None}
    return Model(law, {key: lm.allocate(value) for key, value in given.items()})


def main(arguments: Sequence[str] | None = None) -> None:
    options = new_parser("search", __doc__).parse_args(arguments)
    boards, starts, targets = puzzle(3, 3)
    prepared = lm.prepare(*build(starts, targets), backend=options.backend)
    prepared.run(source=0)
    depth = prepared.numpy("depth")
    counts = np.bincount(depth[depth != UNSEEN])
    found = int(counts.sum()), len(counts) - 1, int(counts[-1])
    print("{} positions can be solved, in at most {} moves, which {} need".format(*found), f"(published {PUBLISHED})")

    with picture(options.picture) as (left, right):
        left.bar(np.arange(len(counts)), counts, log=True)
        left.set(title="Positions", xlabel="moves from the solution")
        hardest = boards[depth.argmax()].reshape(3, 3)
        right.imshow(np.ma.masked_equal(hardest, 0), cmap="summer")
        for (row, column), tile in np.ndenumerate(hardest):
            right.text(column, row, str(tile or ""), size=28, ha="center", va="center")
        right.set(title=f"One that needs {found[1]} moves", xticks=[], yticks=[])


if __name__ == "__main__":
    launch(main)
