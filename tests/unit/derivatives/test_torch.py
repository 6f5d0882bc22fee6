import numpy as np
import pytest

import localmath as lm

torch = pytest.importorskip("torch")
function = pytest.importorskip("localmath.torch").function
KEY = torch.tensor([2, 0, 2, 1])


def start():
    return (torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in ([0.9, 0.2, 0.7, 0.3], 0.1))


@pytest.fixture(scope="module")
def simulate(model):
    return function(*model)


def test_values_and_gradients_are_those_of_torch(simulate, plain_model):
    found = []
    for each in (simulate, lambda u, key, dt: plain_model(torch, u, key, dt)):
        u, dt = start()
        final, loss = each(u, KEY, dt=dt)
        (final[1] + 3 * loss).backward()
        found.append((u.detach(), final.detach(), loss.detach(), u.grad, dt.grad))
    torch.testing.assert_close(*found, rtol=1e-13, atol=0)


def test_the_forward_mode_keeps_its_tangents(simulate, plain_model):
    u, dt = (x.detach() for x in start())
    ours = torch.func.jvp(lambda u, dt: simulate(u, KEY, dt=dt), (u, dt), (u, dt))
    torch.testing.assert_close(ours, torch.func.jvp(lambda u, dt: plain_model(torch, u, KEY, dt), (u, dt), (u, dt)))


def compare_transforms(simulate, plain_model, transform):
    u, dt = (x.detach() for x in start())
    ours, theirs = (
        transform(lambda u, dt, each=each: each(u, KEY, dt=dt)[1][0])(u, dt)
        for each in (simulate, lambda u, key, dt: plain_model(torch, u, key, dt))
    )
    torch.testing.assert_close(ours, theirs, rtol=1e-12, atol=1e-14)


def test_gradients_of_a_batch(simulate, plain_model):
    def transform(loss):
        return lambda u, dt: torch.vmap(torch.func.grad(loss, (0, 1)), (1, None))(torch.stack([u, u / 2], 1), dt)

    compare_transforms(simulate, plain_model, transform)


@pytest.mark.long
@pytest.mark.parametrize("outer", ["jacfwd", "jacrev"])
@pytest.mark.parametrize("inner", ["jacfwd", "jacrev"])
def test_hessians_in_any_modes(simulate, plain_model, outer, inner):
    outer, inner = getattr(torch.func, outer), getattr(torch.func, inner)
    compare_transforms(
        simulate, plain_model, lambda loss: outer(inner(lambda u, dt: loss(u, dt * dt) ** 2, (0, 1)), (0, 1))
    )


def test_a_table_is_an_input_and_gives_a_shape():
    edges, nodes = lm.Space(None), lm.Space(None)
    ends, x, length = lm.FixedRelation(edges, nodes, 2), lm.Field(nodes, np.float32), lm.Field(edges, np.float32)

    @lm.law(edges)
    def measure(e, *, scale: np.float32):
        a, b = x[ends(e)]
        length[e] = scale * (b - a)

    places = torch.tensor([1.0, 4.0, 9.0], requires_grad=True)
    table = torch.tensor([[0, 1], [0, 2]], dtype=torch.int32)
    (lengths,) = function(measure.using(backend="reference"), (x, ends), length)(places, table, scale=2)
    lengths.sum().backward()
    assert lengths.tolist() == [6, 16] and places.grad.tolist() == [-4, 2, 2]


def test_wrong_arguments(simulate, model, fails):
    u, _ = start()
    for contract, arguments, options in [
        ("keyword", [u], {"dt": 0.1}),
        ("parameter", [u, KEY], {}),
        ("storage", [u.float(), KEY], {"dt": 0.1}),
        ("parameter", [u, KEY], {"dt": u}),
        ("storage", [u[None], KEY], {"dt": 0.1}),
        ("binding", [u[1:], KEY], {"dt": 0.1}),
        ("storage", [np.zeros(4), KEY], {"dt": 0.1}),
        ("out_of_range", [u, KEY + 2], {"dt": 0.1}),
    ]:
        with fails(contract):
            simulate(*arguments, **options)
    with fails("descriptor", "no such field"):
        function(model[0], ["v"], ["u"])
    with pytest.raises(lm.LocalMathError, match="among the `outputs`") as caught:
        function(*model[:2], ["u"])(u, KEY, dt=0.1)
    assert caught.value.origin.file == __file__


def test_gradcheck_and_opcheck(simulate):
    u, dt = start()
    assert torch.autograd.gradcheck(lambda u, dt: simulate(u, KEY, dt=dt), (u, dt), fast_mode=True)
    checks = "test_schema", "test_autograd_registration", "test_faketensor"
    assert set(torch.library.opcheck(simulate.operator, ([u, KEY, dt],), test_utils=checks).values()) == {"SUCCESS"}


@pytest.mark.long
def test_the_checks_of_torch(model):
    simulate, (u, dt) = function(model[0].using(backend="cpu"), *model[1:]), start()
    assert torch.autograd.gradcheck(lambda u, dt: simulate(u, KEY, dt=dt), (u, dt), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(lambda u, dt: simulate(u, KEY, dt=dt), (u, dt))
    assert set(torch.library.opcheck(simulate.operator, ([u, KEY, dt],)).values()) == {"SUCCESS"}

    def loss(u):
        return simulate(2 * u, KEY, dt=0.1)[1].sum()

    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    assert torch.equal(torch.autograd.grad(compiled(u), u)[0], torch.autograd.grad(loss(u), u)[0])
