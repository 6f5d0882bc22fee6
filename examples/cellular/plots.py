"""Ready plots of a world's data frames. Each function gives a Matplotlib figure."""

from matplotlib.figure import Figure

from . import tables
from .world import World

PANELS = {
    "Living": ("population", "bonds"),
    "Events so far": ("births", "deaths", "blocked"),
    "Ancestry": ("last_generation",),
    "In the medium": ("medium_a", "medium_b", "medium_waste"),
    "Held by cells": ("body", "energy"),
    "Spent so far": ("heat", "work"),
}
LARGEST_LINEAGES = 12


def history(world: World) -> Figure:
    """The statistics that `queue` has recorded, against the step."""
    frame, figure = tables.history(world), Figure(figsize=(11, 6), layout="constrained")
    grid = figure.subplots(2, 3, sharex=True)
    for axes, (title, columns) in zip(grid.flat, PANELS.items(), strict=True):
        for column in columns:
            axes.plot(frame.index, frame[column], label=column.replace("_", " "), marker="." * (len(frame) < 30))
        axes.set(title=title, xlabel="step" * axes.get_subplotspec().is_last_row(), ylim=(0, None))
        axes.legend(frameon=False)
    return figure


def population(world: World) -> Figure:
    """The living cells by age, body, energy and lineage."""
    frame, figure = tables.cells(world), Figure(figsize=(11, 3), layout="constrained")
    *histograms, ranking = figure.subplots(1, 4)
    for axes, column in zip(histograms, ("age", "body", "energy"), strict=True):
        axes.hist(frame[column], bins=24)
        axes.set(xlabel=column, ylabel="cells")
    largest = frame["lineage"].value_counts().head(LARGEST_LINEAGES)[::-1]
    ranking.barh([str(lineage) for lineage in largest.index], largest.to_numpy())
    ranking.set(xlabel="cells", ylabel="founder")
    return figure
