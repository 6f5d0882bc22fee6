"""The parts of the cellular step, each alone, against NumPy or a case worked by hand."""

import itertools
import math

import numpy as np
import pytest

import localmath as lm
from examples.cellular import faults
from examples.cellular.bonds import bonding_law, exchange_law, unbonding_law
from examples.cellular.contacts import contacts, skin
from examples.cellular.controller import Plan, controller
from examples.cellular.footprints import REPRESENTATIONS, stored
from examples.cellular.founders import found
from examples.cellular.lifecycle import MUTATION, death_law, division_law
from examples.cellular.mechanics import mechanics_law
from examples.cellular.medium import medium_law
from examples.cellular.metabolism import metabolism
from examples.cellular.model import MOST_SHARE, Hooks, Model
from examples.cellular.pairs import add, pair_of, spendable
from examples.cellular.state import GENES, HEAT, HIDDEN_GENES, WASTE, WORK, A, B, declare
from examples.cellular.uptake import uptake_law
from examples.cellular.world import zeroed

FLAT = Model(shape=(12, 10), capacity=6, most_bonds=2)


def started(law, arrays, backend="reference"):
    used = {name: lm.allocate(array) for name, array in arrays.items() if name in law.descriptors}
    return lm.prepare(law, zeroed(law) | {law.descriptors[name]: used[name] for name in used}, backend=backend)


def after(law, arrays, rounds=1):
    prepared = started(law, arrays)
    for _ in range(rounds):
        prepared.run()
    return prepared.numpy


def placed(*positions, model=FLAT):
    """Cells of radius 1 at these places."""
    arrays = found(model, len(positions))
    arrays["position"][: len(positions)], arrays["radius"][: len(positions)] = positions, 1
    return arrays


def plans(**efforts):
    values = np.zeros(FLAT.capacity, list(Plan.__annotations__.items()))
    for name, effort in efforts.items():
        values[name][: len(effort)] = effort
    return values


def exact(pairs):
    return pairs.astype(np.float64).sum(axis=1)


def distances(model, starts, ends):
    apart = abs(starts[:, None].astype(np.float64) - ends[None])
    return np.linalg.norm(np.minimum(apart, model.shape - apart), axis=-1)


def test_a_pair_keeps_what_a_float32_drops():
    amounts, total = np.random.default_rng(0).random(2000, np.float32), pair_of(np.float32(1e5))
    for amount in amounts:
        total = add(total, amount)
    assert total.dtype == np.float32
    assert math.fsum(total) == pytest.approx(1e5 + math.fsum(amounts), rel=1e-12)
    assert spendable(np.float32([1, -1e-9])) < 1 == spendable(np.float32([1, 1e-9]))


def test_a_wave_decays_at_the_rate_of_the_discrete_laplacian():
    arrays = found(FLAT, 0)
    wave = np.cos(2 * np.pi * np.arange(12) / 12)[:, None]
    arrays["rates"][:], arrays["medium"][..., 0, A] = 0, 1 + wave
    result = after(medium_law(declare(FLAT), Hooks()), arrays, rounds=5)
    factor = 1 - 2 * FLAT.diffusion * (1 - np.cos(2 * np.pi / 12))
    assert np.allclose(result("medium")[..., 0, A], 1 + factor**5 * wave, atol=1e-6)


def test_sources_and_sinks_stop_when_their_budgets_are_spent():
    model = Model(shape=(2, 1), capacity=1, supply=0.3, source_budget=1, drain=0.5, sink_budget=2**-8)
    arrays = found(model, 0)
    result = after(medium_law(declare(model), Hooks()), arrays, rounds=8)
    assert not result("budgets").any()
    change = (result("medium").astype(np.float64) - arrays["medium"]).sum(axis=(0, 1, 2))
    assert change == pytest.approx([2, 2, -(2**-7)], abs=1e-12)


@pytest.mark.parametrize("shape", [(7, 6), (5, 4, 6), (6, 2, 1), (3, 3)])
def test_both_footprints_give_the_radial_weights(shape):
    model = Model(shape=shape, capacity=12)
    arrays = found(model, 12)
    arrays["radius"][:] = np.linspace(0.9, model.max_radius, 12)

    def weights_by(representation):
        state = declare(model)
        footprints = representation(state)
        dense = lm.Field(lm.Space((12, state.voxels.size)), np.float32, name="dense")

        @lm.law(state.slots)
        def spread(i):
            for voxel, weight in footprints.touched(i):
                dense[i, voxel] = weight  # a voxel met twice would be a conflict

        return after(lm.sequence(footprints.law, spread), arrays)(dense)

    results = [weights_by(representation) for representation in REPRESENTATIONS.values()]
    centres = np.indices(shape).reshape(len(shape), -1).T + 0.5
    expected = np.maximum(arrays["radius"][:, None] ** 2 - distances(model, arrays["position"], centres) ** 2, 0)
    assert np.allclose(results[0], expected / expected.sum(axis=1, keepdims=True), atol=1e-5)
    assert results[0].tobytes() == results[1].tobytes()


def test_tables_grow_as_the_sum_of_the_axes_and_stored_weights_as_their_product():
    def words_a_cell(name, max_radius):
        law = REPRESENTATIONS[name](declare(Model(shape=(20, 20, 20), capacity=1, max_radius=max_radius))).law
        return sum(store["bytes"] for store in lm.inspect(law, level="memory")["stores"]) // 4

    assert words_a_cell("tables", 3) - words_a_cell("tables", 1.5) == 3 * 6 - 3 * 3
    assert words_a_cell("stored", 3) - words_a_cell("stored", 1.5) == 2 * (6**3 - 3**3)


def test_competing_cells_get_the_same_part_of_their_requests_and_waste_goes_back():
    state, arrays = declare(FLAT), placed((3.5, 3.5), (3.5, 3.5))  # each touches only that voxel
    footprints, plan, release = stored(state), state.per_slot("plan", Plan), state.per_slot("release", (np.float32, 3))
    arrays["solutes"][:2, 0], arrays["medium"][..., 0, :] = (0, 0, 0.5), (0.01, 1, 0)
    arrays |= {"plan": plans(uptake=[(1, 1), (0.25, 0.25)]), "release": np.tile([0, 0, 0.125], (6, 1))}
    result = after(lm.sequence(footprints.law, uptake_law(state, footprints, plan, release)), arrays)
    solutes = exact(result("solutes"))[:2]
    assert solutes[:, A] == pytest.approx(MOST_SHARE * 0.01 * np.array([0.8, 0.2]))
    assert solutes[:, B] == pytest.approx(FLAT.uptake * np.array([1, 0.25]))
    assert (solutes[:, WASTE].tolist(), result("medium")[3, 3, 0, WASTE]) == ([0.375, 0.375], 0.25)


def test_a_request_that_a_voxel_cannot_feel_fails_the_stage(fails):
    state, arrays = declare(FLAT), placed((3.5, 3.5))
    footprints, plan, release = stored(state), state.per_slot("plan", Plan), state.per_slot("release", (np.float32, 3))
    arrays["medium"][3, 3, :, A] = 2.0**60, 2.0**30
    law = lm.sequence(footprints.law, uptake_law(state, footprints, plan, release))
    with fails("assertion", match=faults.LOST):
        after(law, arrays | {"plan": plans(uptake=[(1, 1)])})


def test_the_controller_remembers_and_its_marks_follow_its_activity():
    state, arrays = declare(FLAT), placed((3.5, 3.5))
    footprints = stored(state)
    result = after(lm.sequence(footprints.law, controller(state, footprints, Hooks()).law), arrays, rounds=3)
    inner, outer = (
        genes.reshape(-1, n) for genes, n in zip(np.split(arrays["genome"][0], [HIDDEN_GENES]), (12, 5), strict=True)
    )
    hidden, marks, senses = np.zeros(4), np.zeros(4), [0.03, 0.03, 0.01, 0.1, 0.1, 0.2, arrays["body"][0, 0] - 1.5]
    for _ in range(3):
        hidden = np.tanh(inner @ [*senses, *hidden, 1] + marks)
        marks += FLAT.plasticity * (0.2 * hidden - marks)
    assert result("hidden")[0] == pytest.approx(hidden, abs=1e-6)
    assert result("marks")[0] == pytest.approx(marks, abs=1e-7)
    assert result("plan")[0]["motor"] == pytest.approx(np.tanh(outer @ [*hidden, 1])[5:], abs=1e-6)


def test_motors_are_paid_in_advance_and_growth_needs_both_precursors():
    state, arrays = declare(FLAT), placed((1, 1), (4, 4), (7, 7))
    upkeep, price = FLAT.upkeep, FLAT.motor_cost * FLAT.thrust**2
    arrays["solutes"][:, 0, B], arrays["body"][:3, 0] = 0, 1
    arrays["energy"][:3, 0] = 1, upkeep + price / 4, upkeep / 2
    senses = [((0, 0, 0), (0.1, 0), energy, 1) for energy in arrays["energy"][:, 0]]
    mind = controller(state, stored(state), Hooks())
    arrays |= {"plan": plans(motor=[(1, 0, 0)] * 3, growth=[1] * 3), "senses": np.array(senses, mind.senses.dtype)}
    result = after(metabolism(state, mind, Hooks()).law, arrays)
    assert result("thrust")[:3, 0] == pytest.approx(FLAT.thrust * np.array([1, 0.5, 0]), rel=1e-4)
    assert exact(result("ledger"))[:3, WORK] == pytest.approx([price, price / 4, 0], rel=1e-4)
    assert exact(result("ledger"))[:3, HEAT] == pytest.approx([upkeep, upkeep, upkeep / 2])
    assert result("starved")[:3].tolist() == [False, False, True]
    assert exact(result("body"))[:3].tolist() == [1, 1, 1] and exact(result("energy")).min() >= 0


@pytest.mark.parametrize("shape", [(24, 17), (40, 1), (30, 6), (11, 9, 10), (20, 5, 2), (1, 1, 40)])
def test_contacts_are_those_of_brute_force(shape):
    model, random = Model(shape=shape, capacity=64, most_neighbours=64, max_radius=4), np.random.default_rng(1)
    neighbours, arrays = contacts(declare(model)), found(model, 64)
    prepared = started(neighbours.law, arrays)
    for largest in (0.7, 1.3, 3.9):
        alive, radius = random.random(64) < 0.8, random.uniform(0.5, largest, 64).astype(np.float32)
        prepared.set("alive", alive)
        prepared.set("radius", np.where(alive, radius, 100))
        prepared.run()
        reach = radius[:, None] + radius + skin(model)
        expected = (distances(model, arrays["position"], arrays["position"]) < reach) & alive & ~np.eye(64, dtype=bool)
        listed, count = prepared.numpy(neighbours.listed), prepared.numpy(neighbours.count)
        assert expected[alive].any()
        for i in np.flatnonzero(alive):
            assert sorted(listed[i, : count[i]]) == np.flatnonzero(expected[i]).tolist()
        width = max(1.01 * (2 * radius[alive].max() + skin(model)), 2 * model.newborn_radius)
        assert prepared.numpy(neighbours.divisions)[0].tolist() == [max(1, int(side / width)) for side in shape]


def test_too_many_neighbours_fail_the_stage(fails):
    model = Model(shape=(8, 8), capacity=4, most_neighbours=2)
    with fails("assertion", match=faults.CROWDED):
        after(contacts(declare(model)).law, placed(*[(4, 4)] * 4, model=model))


def test_bonds_need_mutual_proposals_and_a_free_lane():
    state = declare(FLAT)
    neighbours = contacts(state)
    law = lm.sequence(neighbours.law, bonding_law(state, neighbours, state.per_slot("plan", Plan)))
    star = placed((0.2, 5), (11, 5), (1.6, 5), (0.2, 6.8), (0.2, 4.5))  # the nearest to the hub is unwilling
    star["plan"] = plans(adhesion=[1, 1, 1, 1, 0])
    assert after(law, star)("bonds")[:5].tolist() == [[1, -1], [0, -1], [-1, -1], [-1, -1], [-1, -1]]
    assert after(law, star, rounds=5)("bonds")[:5].tolist() == [[1, 2], [0, -1], [0, -1], [-1, -1], [-1, -1]]


def test_exchange_is_simultaneous_and_no_donor_gives_more_than_it_has():
    model = Model(shape=(12, 10), capacity=6, most_bonds=2, exchange=MOST_SHARE)
    state, arrays = declare(model), placed((1, 1), (2, 1), (3, 1))
    arrays["bonds"][:3], arrays["solutes"][:3, 0] = [[1, -1], [0, 2], [1, -1]], [[1, 0, 0], [0, 1, 0], [0, 0, 0]]
    result = after(exchange_law(state, state.per_slot("plan", Plan)), arrays | {"plan": plans(exchange=[1, 1, 1])})
    assert np.allclose(exact(result("solutes"))[:3, :WASTE], [[0.1, 0.45], [0.9, 0.1], [0, 0.45]])


def moving(model):
    state = declare(model)
    neighbours = contacts(state)
    return lm.sequence(neighbours.law, mechanics_law(state, neighbours, state.per_slot("thrust", (np.float32, 2))))


def test_springs_relax_as_euler_steps_and_a_stretched_bond_still_pulls():
    arrays = placed((11.75, 1), (1.35, 1), (5, 5), (8.2, 5), (1, 7), (1, 7))
    arrays["bonds"][2:4, 0] = 3, 2
    position = after(moving(FLAT), arrays)("position")
    gaps = distances(FLAT, position, position)[(0, 2, 4), (1, 3, 5)]
    assert 2 - gaps[0] == pytest.approx(0.4 * (1 - 2 * FLAT.stiffness / 16) ** 16, abs=1e-4)
    assert gaps[1] - 2 == pytest.approx(1.2 * (1 - 2 * FLAT.bond_stiffness / 16) ** 16, abs=1e-4)
    assert gaps[2] == pytest.approx(2 * FLAT.top_speed, abs=1e-4)


def test_a_substep_that_would_be_unstable_fails_the_stage(fails):
    model = Model(shape=(12, 10), capacity=6, substeps=2, stiffness=1.5)
    assert after(moving(model), placed((1, 1), (2, 1), model=model))("position")[0, 0] < 1
    with fails("assertion", match=faults.STIFF) as caught:
        after(moving(model), placed((1, 1), (2.5, 1), (4, 1), model=model))
    assert caught.value.item == 1


def test_the_dead_return_their_material_and_lose_their_bonds():
    state, arrays = declare(FLAT), placed((1, 1), (2.5, 1), (4, 1), (9, 9))
    arrays["bonds"][:3], arrays["age"][:4] = [[1, -1], [0, 2], [1, -1]], [0, 0, 0, FLAT.lifespan - 1]
    arrays["starved"] = np.arange(6) == 0
    result = after(lm.sequence(death_law(state, state.per_slot("starved", np.bool_)), unbonding_law(state)), arrays)
    assert result("alive")[:4].tolist() == [False, True, True, False]
    assert result("bonds")[:3].tolist() == [[-1, -1], [2, -1], [1, -1]]
    body = arrays["body"][0, 0]
    assert result("medium")[1, 1, 0] == pytest.approx([0.13, 0.13, 0.01 + body])
    assert result("ledger")[0, 0] == pytest.approx([body + 0.2, 0])


def test_the_oldest_identities_divide_into_the_lowest_slots_and_the_rest_are_blocked():
    arrays, seed = found(FLAT, 6, seed=2**40 + 7), 2**40 + 7
    for name in ("alive", "solutes", "body", "energy"):
        arrays[name][[1, 4]] = 0
    arrays["pedigree"]["identity"], arrays["body"][[0, 2, 3, 5], 0] = [5, 4, 3, 2, 1, 0], 2
    arrays["marks"][:] = np.arange(6)[:, None]
    result = after(division_law(declare(FLAT), Hooks()), arrays)
    assert result("pedigree")[[1, 4]].tolist() == [(6, 0, 5, 1), (7, 2, 3, 1)]
    assert result("clock")[["births", "blocked", "deaths", "next_identity"]].tolist() == [(2, 2, 2, 8)]
    body = exact(result("body"))
    assert body[[0, 2]].tolist() == [2, 2] and (body[[1, 4]] + body[[5, 3]]).tolist() == [2, 2]
    assert 0 < abs(body[1] - 1) <= 2 * FLAT.asymmetry and result("marks")[[1, 4], 0].tolist() == [5, 3]

    expected = arrays["genome"][[5, 3]]
    for child, gene in itertools.product(range(2), range(GENES)):
        chance, size = lm.random.uniform(seed, 6 + child, MUTATION, gene, dtype=np.float32, shape=2)
        expected[child, gene] += (chance < FLAT.mutation_chance) * (size * 2 - 1) * FLAT.mutation_size
    assert (expected != arrays["genome"][[5, 3]]).any() and (result("genome")[[1, 4]] == expected).all()


@pytest.mark.parametrize(
    "settings", [{"shape": (4,)}, {"shape": (4, 0)}, {"capacity": 0}, {"diffusion": 0.3}, {"upkeep": math.nan}]
)
def test_a_bad_model_is_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        Model(**settings)
