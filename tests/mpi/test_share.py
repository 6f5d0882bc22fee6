import numpy as np
import pytest

import localmath as lm
from localmath.passes.distribute import LawDistribute, Partition
from localmath.passes.distribute.parts import best_slabs
from localmath.runtime.ranks.program import CpuRankEngine


def seven_points(shape):
    cells = lm.Space(shape)
    u = lm.Field(cells, np.float32)

    @lm.law(lm.periodic(cells))
    def relax(i, j, k):
        u[i, j, k] = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k] + u[i, j, k - 1] + u[i, j, k + 1]

    return relax


@pytest.mark.parametrize(
    ("shape", "ranks", "slabs"),
    [
        ((64, 64), 2, (2, 1)),
        ((64, 64), 4, (2, 2)),
        ((8, 900), 6, (1, 6)),
        ((3, 5), 7, (1, 7)),
        ((99,) * 3, 1000, (10,) * 3),
    ],
)
def test_blocks_have_the_least_surface(shape, ranks, slabs):
    assert best_slabs(shape, ranks) == slabs


@pytest.mark.parametrize("rank", [0, 555, 999])
def test_one_of_a_thousand_ranks_fetches_six_faces_and_no_corner(rank):
    module = seven_points((1000,) * 3).module.clone()
    ((fetch,),) = LawDistribute(rank, 1000).distribute(module, {}, Partition()).transfers
    assert fetch.source.local_shape == (102,) * 3
    assert np.unique(fetch.route.owners, return_counts=True)[1].tolist() == [100 * 100] * 6


def test_a_copy_may_have_more_addresses_than_there_is_memory():
    copy = CpuRankEngine(sparse=True).allocate(2**42).on_host()
    copy[2**41] = 7
    assert copy[2**41 - 1 : 2**41 + 1].tolist() == [0, 7]


def test_the_pass_is_refused_as_a_domains_own(fails):
    with fails("pass_order", "one rank's share"):
        lm.prepare(seven_points((4, 4, 4)), {"u": lm.allocate(0)}, passes=[LawDistribute(0, 2)])
