import numpy as np
import pytest

jax = pytest.importorskip("jax")
function = pytest.importorskip("localmath.jax").function
U, KEY = np.array([0.9, 0.2, 0.7, 0.3]), np.array([2, 0, 2, 1])


def test_values_and_derivatives_are_those_of_jax(model, plain_model):
    found = []
    with jax.enable_x64():
        for each in (function(*model), lambda u, key, dt: plain_model(jax.numpy, u, key, dt)):

            def loss(u, dt, each=each):
                return each(u, KEY, dt=dt)[1][0]

            second = jax.grad(lambda u, loss=loss: jax.grad(loss)(u, 0.1) @ U)
            batched = jax.vmap(loss, (0, None))(np.stack([U, U / 2]), 0.1)
            found.append([jax.jit(jax.value_and_grad(loss, (0, 1)))(U, 0.1), second(U), batched])
        for ours, theirs in zip(*map(jax.tree.leaves, found), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-13)


def test_float64_is_not_narrowed(model, fails):
    with fails("storage", "JAX holds no float64"):
        function(*model)(U, KEY, dt=0.1)


def test_wrong_arrays_are_refused_while_tracing(model, fails):
    with jax.enable_x64():
        for contract, u in [("binding", U[1:]), ("storage", U[None]), ("storage", U.astype(np.float32))]:
            with fails(contract):
                jax.eval_shape(function(*model), u, KEY, dt=0.1)
