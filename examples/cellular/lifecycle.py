"""Death, and division into free slots: the oldest identity takes the lowest slot."""

import numpy as np

import localmath as lm

from .faults import EXHAUSTED, NON_FINITE, is_finite
from .geometry import flat, radius_of, wrapped
from .metabolism import DIVISION_BODY
from .model import Hooks
from .pairs import add, merge
from .state import GENES, HIDDEN, NOBODY, WASTE, A, B, Pedigree, State

LAST_IDENTITY = 2**31 - 1
PARTITION, MUTATION = range(2)


def death_law(state: State, starved: lm.Field) -> lm.Law:
    """The solutes and the body, as waste, go to the voxel at the cell's centre. All its other energy becomes heat."""
    model, dying = state.model, state.per_slot("dying", np.bool_)

    @lm.law(state.slots)
    def grow_older(i: int) -> None:
        dying[i] = state.alive[i] and (starved[i] or state.age[i] + 1 >= model.lifespan)
        if state.alive[i]:
            state.age[i] += 1

    @lm.law(state.slots, mask=dying)
    def decay(i: int) -> None:
        solutes = state.solutes[i]
        remains = np.array([solutes[:, A], solutes[:, B], merge(solutes[:, WASTE], state.body[i])]).T
        state.medium[flat([int(x) for x in state.position[i]], model.shape)] = lm.reduce(remains, op=merge)

    @lm.law(state.slots, mask=dying)
    def die(i: int) -> None:
        heat = merge(state.body[i], state.energy[i])
        state.ledger[i] = merge(state.ledger[i], np.array([heat, np.zeros_like(heat)]).T)
        state.solutes[i] = np.zeros((2, 3), np.float32)
        state.body[i] = state.energy[i] = np.zeros(2, np.float32)
        state.bonds[i] = NOBODY
        state.alive[i] = False

    return lm.sequence(grow_older, decay, die)


def division_law(state: State, hooks: Hooks) -> lm.Law:
    """Ends the step. Newborns are made in a nursery, by rank, so that no stage reads the slots that it writes."""
    model, clock = state.model, state.clock
    mothers, vacancies = (lm.Collection(np.int32, model.capacity, name=name) for name in ("mothers", "vacancies"))
    admitted = lm.Field(state.one, np.int32, name="admitted")
    pedigree, position = state.per_slot("new_pedigree", Pedigree), state.per_slot("new_position", state.position.dtype)
    genome, marks = state.per_slot("new_genome", state.genome.dtype), state.per_slot("new_marks", state.marks.dtype)
    dowry = state.per_slot("dowry", (np.float32, 5))

    def draw(identity: np.int32, stream: int, index: int) -> np.ndarray:
        return lm.random.uniform(clock[0].seed, identity, stream, index, dtype=np.float32, shape=4)

    @lm.law(state.slots)
    def queue(i: int) -> None:
        if not state.alive[i]:
            vacancies.append(i)
        elif state.body[i][0] >= DIVISION_BODY:
            mothers.append(i, by=state.pedigree[i].identity)

    @lm.law(state.one)
    def admit(_: int) -> None:
        births = min(lm.count(mothers), lm.count(vacancies))
        assert births <= LAST_IDENTITY - clock[0].next_identity, EXHAUSTED
        admitted[0] = births

    @lm.law(state.slots, prefix=admitted)
    def conceive(rank: int) -> None:
        i = mothers.records[rank]
        mother = state.pedigree[i]
        child = Pedigree(clock[0].next_identity + rank, mother.identity, mother.lineage, mother.generation + 1)
        signed = draw(child.identity, PARTITION, 0) * 2 - 1
        part = 0.5 + model.asymmetry * signed[0]
        heading = signed[1 : 1 + model.rank] + 2.0**-24  # never zero
        genes, inherited = state.genome[i].copy(), state.marks[i]
        for gene in range(GENES):
            chance, size, _, _ = draw(child.identity, MUTATION, gene)
            if chance < model.mutation_chance:
                genes[gene] += model.mutation_size * (size * 2 - 1)
        if hooks.inherit is not None:
            genes, inherited = hooks.inherit(genes, inherited, child)
            assert is_finite(genes), NON_FINITE
        pedigree[rank], genome[rank], marks[rank] = child, genes, inherited
        position[rank] = wrapped(model, state.position[i] + heading * (state.radius[i] / np.linalg.norm(heading)))
        dowry[rank] = part * np.array([*state.solutes[i][0], state.body[i][0], state.energy[i][0]])

    @lm.law(state.slots)
    def divide(i: int) -> None:
        is_mother = state.alive[i]
        rank = lm.source_position(mothers, i) if is_mother else lm.source_position(vacancies, i)
        if not 0 <= rank < admitted[0]:
            return
        moved = -dowry[rank] if is_mother else dowry[rank]
        body = add(state.body[i], moved[3])
        state.solutes[i], state.energy[i] = add(state.solutes[i], moved[:3]), add(state.energy[i], moved[4])
        state.body[i], state.radius[i] = body, radius_of(model, body[0])
        if not is_mother:
            state.alive[i], state.age[i], state.hidden[i] = True, 0, np.zeros(HIDDEN, np.float32)
            state.pedigree[i], state.position[i] = pedigree[rank], position[rank]
            state.genome[i], state.marks[i] = genome[rank], marks[rank]

    @lm.law(state.one)
    def tick(i: int) -> None:
        births, living = admitted[0], model.capacity - lm.count(vacancies)
        clock[i].deaths = clock[i].next_identity - living  # whoever was born and is not here
        clock[i].step += 1
        clock[i].next_identity += births
        clock[i].births += births
        clock[i].blocked += lm.count(mothers) - births

    return lm.sequence(queue, admit, conceive, divide, tick)
