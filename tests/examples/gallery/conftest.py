import matplotlib.image
import pytest

import localmath as lm


@pytest.fixture
def same_bits(backend):
    """`same_bits(build, names, **parameters)` compares the backend with one CPU thread, and gives that CPU's plan."""

    def same_bits(build, names, **parameters):
        # On `cpu` the work is split between threads however small it is.
        options = {"threads": 3, "tuning": {"grain": 1}} if backend == "cpu" else {}
        serial, other = lm.prepare(*build(), threads=1), lm.prepare(*build(), backend=backend, **options)
        serial.run(**parameters)
        other.run(**parameters)
        for name in names:
            assert serial.numpy(name).tobytes() == other.numpy(name).tobytes(), name
        return serial

    return same_bits


@pytest.fixture
def program(tmp_path, capsys):
    """`program(main, *arguments)` gives what a program prints, once it has drawn a picture that is not blank."""

    def program(main, *arguments):
        path = tmp_path / "pictures" / "result.png"
        main([*map(str, arguments), f"--picture={path}"])
        colours = matplotlib.image.imread(path)[..., :3]
        assert (colours.max(axis=-1) - colours.min(axis=-1) > 0.1).mean() > 0.005
        return capsys.readouterr().out

    return program
