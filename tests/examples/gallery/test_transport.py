import re

from examples.gallery import transport


def test_every_backend_gives_the_same_tallies(same_bits):
    prepared = same_bits(lambda: transport.build(100), ["absorbed", "reflected", "transmitted"], seed=1)
    assert 95 < sum(prepared.numpy(name).sum() for name in ("absorbed", "reflected", "transmitted")) < 105


def test_the_program_finds_van_de_hulsts_values(program):
    """Within four standard errors of 400,000 photons."""
    found = dict(re.findall(r"(\w+): ([\d.]+) \+-", program(transport.main, "--photons=100000", "--batches=4")))
    assert abs(float(found["reflected"]) - 0.09739) < 0.0014 and abs(float(found["transmitted"]) - 0.66096) < 0.0024
