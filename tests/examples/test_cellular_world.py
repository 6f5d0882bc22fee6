"""The complete cellular step: conservation, equal bits, hooks, faults, checkpoints and the command line."""

import _thread
import dataclasses
import json
import os
import runpy
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import localmath as lm
from examples.cellular import checkpoint, faults, tables
from examples.cellular.__main__ import main
from examples.cellular.audit import audit
from examples.cellular.census import REMEMBERED
from examples.cellular.founders import found
from examples.cellular.lifecycle import LAST_IDENTITY
from examples.cellular.model import Hooks, Model
from examples.cellular.state import WASTE, A, B
from examples.cellular.world import World

MODEL = Model(shape=(8, 6, 5), capacity=64, substeps=6, lifespan=80, supply=0.004, growth=0.04, uptake=0.1)
TINY = Model(shape=(6, 5), capacity=8, substeps=2)


@pytest.fixture(scope="module")
def compiled():
    return World(MODEL, found(MODEL, 0), threads=1)


@pytest.fixture
def world(compiled):
    compiled.restart(found(MODEL, 30, seed=1))
    return compiled


def bits(world):
    return {name: array.tobytes() for name, array in world.arrays().items()}


def tiny_world(hooks=None):
    """Its first cell divides in the first step."""
    arrays = found(TINY, 4)
    arrays["body"][0, 0], arrays["age"][:] = 2, 0
    return World(TINY, arrays, hooks, backend="reference")


def assert_conserved(world, steps):
    before = audit(world.model, world.arrays())
    statistics = world.advance(steps)
    assert audit(world.model, world.arrays()) == pytest.approx(before, rel=1e-12)
    return statistics


def test_material_and_energy_are_conserved_through_births_deaths_and_bonds(world):
    statistics = assert_conserved(world, 100)
    assert min(statistics.births, statistics.deaths, statistics.bonds) > 10
    assert min(statistics.heat, statistics.work) > 1
    for name, pairs in world.arrays("medium", "budgets", "solutes", "body", "energy").items():
        assert (
            pairs.dtype == np.float32 and np.moveaxis(pairs, 3 if name in ("medium", "budgets") else 1, 0)[0].min() >= 0
        )


def test_identities_are_unique_and_stable(world):
    seen = {}
    for _ in range(100):
        world.advance()
        arrays = world.arrays("alive", "pedigree", "genome")
        for slot in np.flatnonzero(arrays["alive"]):
            identity, *ancestry = arrays["pedigree"][slot].tolist()
            facts = (slot, *ancestry, arrays["genome"][slot].tobytes())
            assert seen.setdefault(identity, facts) == facts
    children = [facts for facts in seen.values() if facts[1] in seen]
    assert children and all((line, age - 1) == seen[parent][2:4] for _, parent, line, age, _ in children)


def test_bonds_last_while_both_cells_live_even_when_stretched(world):
    bonds, stretched = set(), 0
    for _ in range(100):
        world.advance()
        arrays = world.arrays("alive", "pedigree", "bonds", "position", "radius")
        identity, (cells, lanes) = arrays["pedigree"]["identity"], np.nonzero(arrays["bonds"] >= 0)
        others, living = arrays["bonds"][cells, lanes], set(identity[arrays["alive"]])
        before, bonds = bonds, set(zip(identity[cells], identity[others], strict=True))
        assert {pair for pair in before if set(pair) <= living} <= bonds == {pair[::-1] for pair in bonds}
        apart = abs(arrays["position"][cells] - arrays["position"][others])
        lengths = np.linalg.norm(np.minimum(apart, MODEL.shape - apart), axis=1)
        stretched += np.sum(lengths > arrays["radius"][cells] + arrays["radius"][others])
    assert stretched


def test_a_full_world_blocks_births_and_counts_them(world):
    arrays = found(MODEL, MODEL.capacity)
    arrays["age"][:], arrays["body"][:, 0] = 0, np.where(np.arange(MODEL.capacity) < 5, 2, 1)
    world.restart(arrays)
    statistics = assert_conserved(world, 3)
    assert (statistics.population, statistics.births, statistics.blocked) == (MODEL.capacity, 0, 15)


def test_an_empty_world_runs(world):
    world.restart(found(MODEL, 0))
    statistics = assert_conserved(world, 10)
    assert (statistics.step, statistics.population, statistics.heat) == (10, 0, 0)


def test_statistics_fit_in_256_bytes_and_are_all_that_a_step_copies(world, monkeypatch):
    copied, numpy = [], type(world.prepared).numpy
    with monkeypatch.context() as patch:
        patch.setattr(type(world.prepared), "numpy", lambda self, x: copied.append(numpy(self, x)) or copied[-1])
        statistics = world.advance(60)
    assert 0 < sum(array.nbytes for array in copied) <= 256
    arrays = world.arrays()
    alive = arrays["alive"]
    assert statistics.population == alive.sum() == 30 + statistics.births - statistics.deaths
    assert (statistics.step, 2 * statistics.bonds) == (60, np.sum(arrays["bonds"] >= 0))
    assert statistics.last_generation == arrays["pedigree"]["generation"][alive].max()
    assert statistics.largest_radius == arrays["radius"][alive].max()
    totals = [arrays["body"].sum(), arrays["energy"].sum(), *arrays["ledger"].sum(axis=(0, 1))]
    assert [statistics.body, statistics.energy, statistics.heat, statistics.work] == pytest.approx(totals, rel=1e-5)
    for name in ("medium", "budgets"):
        assert getattr(statistics, name) == pytest.approx(arrays[name].reshape(-1, 3).sum(0, np.float64), rel=1e-5)


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        pytest.param({"threads": 1, "footprints": "tables"}, 100, id="tables", marks=pytest.mark.long),
        pytest.param({"threads": 3, "tuning": {"grain": 1}}, 40, id="three-threads", marks=pytest.mark.long),
        pytest.param({"backend": "cuda-emulated"}, 8, id="cuda-emulated", marks=pytest.mark.long),
        pytest.param({"backend": "reference", "footprints": "tables"}, 8, id="reference"),
    ],
)
def test_a_restored_run_continues_bit_for_bit(world, tmp_path, options, steps):
    before = world.advance(50)
    checkpoint.save(world, tmp_path / "world.npz")
    restored = World(MODEL, checkpoint.load(tmp_path / "world.npz", MODEL), **options)
    expected, actual = world.advance(steps), restored.advance(steps)
    assert expected.births > before.births and expected.deaths > before.deaths
    assert bits(restored) == bits(world)
    assert [value.tobytes() for value in actual] == [value.tobytes() for value in expected]


@pytest.mark.long
def test_hooks_that_change_nothing_give_the_bits_of_no_hooks():
    neutral = Hooks(
        plan=lambda plan, senses, pedigree: plan,
        export=lambda senses, pedigree: 0,
        inherit=lambda genome, marks, pedigree: (genome, marks),
        habitat=lambda rates, coordinates, step: rates,
    )
    plain, hooked = tiny_world(), tiny_world(neutral)
    assert plain.advance(10).births == hooked.advance(10).births > 0
    assert bits(plain) == bits(hooked)


def test_each_hook_acts_and_the_world_still_conserves():
    def loner(plan, senses, pedigree):
        return plan._replace(adhesion=0, growth=5)

    def export_if_odd(senses, pedigree):
        return pedigree.identity % 2

    def mark_with_identity(genome, marks, pedigree):
        return 0 * genome, np.full(4, np.float32(pedigree.identity))

    def one_spring_for_two_steps(rates, coordinates, step):
        return np.array([0.25 if coordinates == (4, 1) and step < 2 else 0, 0, 0])

    world = tiny_world(Hooks(loner, export_if_odd, mark_with_identity, one_spring_for_two_steps))
    first = world.arrays()
    assert assert_conserved(world, 1).births == 1
    assert world.arrays()["marks"][4].tolist() == [4] * 4 and not world.arrays()["genome"][4].any()
    assert np.allclose(world.prepared.numpy("release")[[1, 2], :WASTE], [[TINY.growth] * 2, [0, 0]])
    assert assert_conserved(world, 3).bonds == 0
    last = world.arrays()
    assert np.sign(last["body"] - first["body"])[1:4, 0].tolist() == [0, 1, 0]
    spent = (first["budgets"] - last["budgets"])[..., 0, :]
    assert spent[4, 1, A] == spent.sum() == 0.5


def test_a_hook_that_gives_nan_faults():
    world = tiny_world(Hooks(plan=lambda plan, senses, pedigree: plan._replace(growth=np.nan)))
    with pytest.raises(faults.Fault, match="non-finite"):
        world.advance()


def spoil(arrays, reason):
    """Makes cell 3 the cause of a fault."""
    match reason:
        case faults.NON_FINITE:
            arrays["genome"][3, 0] = np.nan
        case faults.TOO_LARGE:
            arrays["body"][3, 0] = 5
        case faults.UNRESOLVED:
            arrays["position"][3], arrays["radius"][3] = 1, 0.5
        case faults.OUTSIDE:
            arrays["position"][3, 1] = MODEL.shape[1]
        case faults.UNKNOWN:
            arrays["pedigree"]["identity"][3] = 1000
        case faults.ONE_SIDED:
            arrays["bonds"][3, 0] = 5
        case faults.EXHAUSTED:
            arrays["body"][3, 0], arrays["clock"]["next_identity"] = 2, LAST_IDENTITY
        case faults.LOST:
            arrays["energy"][3] = 2.0**60, 2.0**30
        case faults.STIFF:
            arrays["position"][:30] = arrays["position"][3]
        case faults.CROWDED:
            arrays["position"][:] = arrays["position"][3]


@pytest.mark.parametrize("reason", faults.REASONS)
def test_a_fault_latches_and_later_steps_change_nothing(world, tmp_path, fails, reason):
    arrays = found(MODEL, 60)
    arrays["age"][:], arrays["body"][:60, 0] = 0, 1
    spoil(arrays, reason)
    world.restart(arrays)
    with pytest.raises(faults.Fault) as caught:
        world.advance(5)
    assert caught.value.reason == reason and reason.startswith(f"{caught.value.kind}: ")
    assert caught.value.item == (0 if reason in (faults.EXHAUSTED, faults.STIFF, faults.CROWDED) else 3)
    frozen = bits(world)
    with pytest.raises(faults.Fault, match=reason):
        world.advance()
    with fails("latched"):
        world.prepared.run(steps=1)
    assert bits(world) == frozen
    with pytest.raises(checkpoint.CheckpointError, match="faulted"):
        checkpoint.save(world, tmp_path / "world.npz")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("account", ["budgets", "medium", "solutes"])
def test_a_debit_that_a_large_account_cannot_feel_is_a_fault(world, account):
    arrays = world.arrays()
    arrays[account][..., A] = 2.0**60, 2.0**30
    world.restart(arrays)
    with pytest.raises(faults.Fault, match=faults.LOST):
        world.advance()


def test_stocks_that_dwindle_to_nothing_are_no_fault(world):
    arrays = world.arrays()
    arrays["budgets"][..., :WASTE] = 0
    world.restart(arrays)
    statistics = world.advance(2000)
    assert statistics.population == 0 and statistics.medium[WASTE] < 1e-7


def test_queued_batches_give_the_bits_and_statistics_of_single_calls(world):
    start, steps = world.arrays(), REMEMBERED + 30
    expected = [world.advance(batch) for batch in (4, 4, 2, 0, *[1] * steps)]
    after = bits(world)
    world.restart(start)
    for arguments in ((10, 4), (0,), (steps, 1)):
        world.queue(*arguments)
    assert bits(world) == after and repr(world.history) == repr(expected) and world.wait().step == steps + 10
    with pytest.raises(ValueError, match="integers from 0"):
        world.queue(-1)


def test_a_queue_returns_at_once_and_ctrl_c_faults_the_world(world):
    world.queue(3)
    world.queue(2 * (2**31 - 1), every=2**31 - 1)
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        world.wait()
    with pytest.raises(faults.Fault, match="interrupted"):
        world.queue(1)
    assert tables.history(world).index.tolist() == [3]


def test_the_batches_before_a_fault_reach_the_history(world):
    arrays = world.arrays()
    arrays["clock"]["next_identity"] = LAST_IDENTITY - 8
    world.restart(arrays)
    world.queue(200, every=2)
    with pytest.raises(faults.Fault, match=faults.EXHAUSTED):
        world.wait()
    reached = world.arrays("clock")["clock"]["step"][0]
    assert reached > 2 and [row.step for row in world.history] == list(range(2, reached + 1, 2))


def test_the_data_frames_agree_with_the_statistics(world):
    assert tables.history(world).empty
    world.queue(60, every=25)
    history, cells, bonds, voxels = (table(world) for table in tables.TABLES.values())
    last = history.loc[60]
    assert history.index.tolist() == [25, 50, 60] and (len(cells), len(bonds)) == (last.population, last.bonds)
    sums = [cells.body.sum(), cells.energy.sum(), voxels.medium_b.sum(), voxels.budgets_waste.sum()]
    assert sums == pytest.approx([last.body, last.energy, last.medium_b, last.budgets_waste], rel=1e-5)
    assert voxels.loc[(7, 1, 3)].medium_a == world.arrays()["medium"][7, 1, 3, :, A].sum(dtype=np.float64)
    older, younger = (cells.loc[bonds.index.get_level_values(k), [*"xyz"]].to_numpy() for k in range(2))
    apart = np.minimum(abs(older - younger), MODEL.shape - abs(older - younger))
    assert len(bonds) > 5 and bonds["length"].to_numpy() == pytest.approx(np.linalg.norm(apart, axis=1), rel=1e-5)


def test_a_bad_state_is_not_saved_even_before_its_first_step(world, tmp_path):
    arrays = world.arrays()
    arrays["medium"][2, 1, 0, 0, B] = np.inf
    world.restart(arrays)
    with pytest.raises(checkpoint.CheckpointError, match=r"non-finite.*item 65"):
        checkpoint.save(world, tmp_path / "world.npz")


@pytest.mark.parametrize("signalled", [KeyboardInterrupt, SystemExit, TimeoutError])
@pytest.mark.parametrize("method", ["run", "set"])
def test_an_interrupted_world_is_not_saved(world, tmp_path, monkeypatch, method, signalled):
    def interrupted(self, *arguments, **parameters):
        raise signalled

    with monkeypatch.context() as patch, pytest.raises(signalled):
        patch.setattr(type(world.prepared), method, interrupted)
        world.advance() if method == "run" else world.restart(found(MODEL, 1))
    with pytest.raises(checkpoint.CheckpointError, match="interrupted"):
        checkpoint.save(world, tmp_path / "world.npz")


@pytest.fixture
def saved(world, tmp_path):
    checkpoint.save(world, tmp_path / "world.npz")
    return tmp_path / "world.npz"


def test_a_failed_save_leaves_the_old_checkpoint(world, saved, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    old = saved.read_bytes()
    world.advance()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(checkpoint.CheckpointError, match="No space"):
        checkpoint.save(world, saved)
    assert saved.read_bytes() == old and list(saved.parent.iterdir()) == [saved]


def test_a_save_through_a_link_replaces_its_target(world, saved):
    link = saved.with_name("latest.npz")
    link.symlink_to(saved)
    world.advance()
    checkpoint.save(world, link)
    assert link.is_symlink() and checkpoint.load(saved, MODEL)["clock"]["step"] == 1


def test_a_checkpoint_of_another_model_is_refused(saved):
    assert checkpoint.saved_model(saved) == MODEL
    with pytest.raises(checkpoint.CheckpointError, match="upkeep is 0.004 there and 0.005 here"):
        checkpoint.load(saved, dataclasses.replace(MODEL, upkeep=0.005))
    with pytest.raises(checkpoint.CheckpointError, match="hooks"):
        checkpoint.load(saved, MODEL, Hooks(export=lambda senses, pedigree: 0))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda arrays, header: header.update(version=3), "version 3"),
        (lambda arrays, header: header.pop("model"), "cannot read"),
        (lambda arrays, header: arrays.pop("marks"), "missing or unknown arrays: marks"),
        (lambda arrays, header: arrays.update(age=arrays["age"][1:]), "age is int32"),
        (lambda arrays, header: arrays.update(age=arrays["age"].astype(object)), "allow_pickle"),
    ],
)
def test_an_altered_checkpoint_is_refused(saved, change, message):
    with np.load(saved, allow_pickle=False) as archive:
        arrays = dict(archive)
    header = json.loads(str(arrays.pop("header")))
    change(arrays, header)
    np.savez(saved, header=json.dumps(header), **arrays)
    with pytest.raises(checkpoint.CheckpointError, match=message):
        checkpoint.load(saved, MODEL)


def test_a_damaged_checkpoint_is_refused(saved):
    good = saved.read_bytes()
    middle = len(good) // 2
    for damaged in (b"", b"text", good[:middle], good[:middle] + bytes([good[middle] ^ 1]) + good[middle + 1 :]):
        saved.write_bytes(damaged)
        with pytest.raises(checkpoint.CheckpointError, match="cannot read"):
            checkpoint.load(saved, MODEL)


def test_the_command_line_continues_a_checkpoint_and_draws_it(world, saved, tmp_path, capsys):
    outputs = {"--frames": tmp_path / "frames", "--animation": tmp_path / "life.gif", "--save": saved}
    outputs["--results"] = results = tmp_path / "results"
    main([f"--restore={saved}", "--steps=25", "--every=10", "--threads=1", *(f"{k}={v}" for k, v in outputs.items())])
    assert f"population       {world.advance(25).population}\n" in capsys.readouterr().out
    assert {name: array.tobytes() for name, array in checkpoint.load(saved, MODEL).items()} == bits(world)
    assert sorted(int(frame.stem) for frame in outputs["--frames"].iterdir()) == [0, 10, 20, 25]
    with Image.open(outputs["--animation"]) as animation:
        assert (animation.n_frames, animation.size) == (4, (480, 360))
    assert len((results / "history.csv").read_text().splitlines()) == 5
    assert sorted(path.name for path in results.glob("*.png")) == ["history.png", "population.png"]


@pytest.mark.long
def test_the_command_line_founds_a_flat_world(tmp_path, capsys):
    main(f"--shape 6 5 --founders 3 --steps 2 --backend reference --animation {tmp_path}/life.gif".split())
    assert "step             2\n" in capsys.readouterr().out
    with Image.open(tmp_path / "life.gif") as animation:
        assert animation.n_frames == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--shape 4", "shape needs"),
        ("--capacity 4 --founders 5", "founders must"),
        ("--set drain=2", "drain must"),
        ("--restore {saved} --set lifespan=9", "another model"),
        ("--restore {saved}.missing", "cannot read"),
    ],
)
def test_the_command_line_explains_bad_input(saved, arguments, message):
    with pytest.raises(SystemExit, match=message):
        main(arguments.format(saved=saved).split())


def test_every_stage_has_the_same_bits_on_every_backend(compiled):
    stages = lm.inspect(compiled.law, level="numerics")["stages"]
    assert len(stages) > 30 and all(stage["portable_bits"] for stage in stages)


def test_the_benchmark_reports_a_missed_goal_in_the_table_of_the_page():
    benchmark = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "cellular.py")))
    rows = benchmark.long_run(benchmark.Size(side=3, founders=1, capacity=2), 1, time.process_time, backend="reference")
    assert "; 0 | some of each: missed |" in benchmark.table(rows)
    assert len(benchmark.TABLE.findall(benchmark.PAGE.read_text(encoding="utf-8"))) == 1
