"""A PyTorch network learns a conductivity through a heat simulation: twice, on other threads, to the same weights."""

from collections.abc import Sequence

import torch
from tqdm import trange

import localmath as lm
import localmath.torch
from examples.gallery.common import at_least, launch, new_parser, picture


def build() -> lm.Law:
    """Twenty steps of `heat` through a periodic plate of some `conductivity`."""
    plate = lm.Space((None, None))
    heat, conductivity = lm.Field(plate, float, name="heat"), lm.Field(plate, float, name="conductivity")

    @lm.law(lm.periodic(plate))
    def conduct(i: int, j: int) -> None:
        around = heat[i - 1, j] + heat[i + 1, j] + heat[i, j - 1] + heat[i, j + 1]
        heat[i, j] = heat[i, j] + conductivity[i, j] * (around - 4 * heat[i, j])

    return lm.repeat(conduct, 20)


def train(law: lm.Law, side: int, steps: int) -> tuple[list[torch.Tensor], list[float], torch.Tensor, torch.Tensor]:
    """The weights, each step's loss, and the learnt and the true conductivity."""
    simulate = localmath.torch.function(law, inputs=("heat", "conductivity"), outputs=("heat",))
    torch.manual_seed(0)
    line = torch.linspace(-2, 2, side, dtype=torch.float64)
    points, start = torch.cartesian_prod(line, line), torch.randn(side, side, dtype=torch.float64)
    truth = 0.03 + 0.15 * torch.exp(-((points - 0.4) ** 2).sum(1)).reshape(side, side)
    (observed,) = simulate(start, truth)
    network = torch.nn.Sequential(torch.nn.Linear(2, 12), torch.nn.Tanh(), torch.nn.Linear(12, 1)).double()
    optimiser, losses = torch.optim.Adam(network.parameters(), 0.05), []
    for _ in trange(steps, unit="step"):
        learnt = 0.24 * torch.sigmoid(network(points)).reshape(side, side)
        loss = (simulate(start, learnt)[0] - observed).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return [*network.parameters()], losses, learnt.detach(), truth


def main(arguments: Sequence[str] | None = None) -> None:
    parser = new_parser("training", __doc__)
    parser.add_argument("--side", type=at_least(8), default=96, help="cells along each axis")
    parser.add_argument("--steps", type=at_least(1), default=300, help="of Adam")
    options = parser.parse_args(arguments)
    torch.set_num_threads(1)  # its own sums depend on that
    law = build().using(backend=options.backend)
    # A small grain, so that even a small plate is shared out.
    laws = (law.using(threads=n, tuning={"grain": 256}) if options.backend == "cpu" else law for n in (1, 2))
    (weights, losses, learnt, truth), (others, *_) = (train(each, options.side, options.steps) for each in laws)
    error = (learnt - truth).norm() / truth.norm()
    print(f"error {error:.3f} of the conductivity; the same weights: {all(map(torch.equal, weights, others))}")

    with picture(options.picture, 3) as (left, middle, right):
        for axes, title, values in ((left, "True conductivity", truth), (middle, "Learnt", learnt)):
            axes.imshow(values, vmin=0, vmax=0.2)
            axes.set(title=title)
        right.semilogy(losses)
        right.set(title="Loss", xlabel="step")


if __name__ == "__main__":
    launch(main)
