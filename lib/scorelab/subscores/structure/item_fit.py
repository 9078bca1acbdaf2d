"""Does one dimension fit? Each item's fit to the Rasch model."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from scorelab.prose import listed
from scorelab.psychometrics.scores import Scores
from scorelab.reporting import Block, Column, Table, say, span
from scorelab.subscores.sample.data_sets import DataSet, data_set
from scorelab.subscores.steps import Step, step
from scorelab.subscores.structure import trait
from scorelab.subscores.tables import DATA_SET, ITEM, PEOPLE

LOW, HIGH = 0.7, 1.3
ITEM_FIT = Table(
    "item_fit",
    "Each item's fit to the Rasch model.",
    *(DATA_SET, ITEM, PEOPLE),
    Column("mean", "The mean score"),
    Column("difficulty", "In logits"),
    Column("infit", "Squared residuals over their expected variance; 1 is a perfect fit"),
    Column("outfit", "The same, with more weight on people far above or below the item"),
    Column("fits", f"Whether the infit is {LOW} to {HIGH}"),
)


@dataclass(frozen=True, repr=False, eq=False)
class ItemFit(Step):
    """`items` has a row for each item, with its difficulty, infit and outfit."""

    items: pd.DataFrame

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {ITEM_FIT: self.items}

    def view(self) -> Block:
        items = self.items
        misfits = items.loc[~items["fits"], "item"]
        verdict = f"All {len(items)} lie between {LOW} and {HIGH}, and would pass."
        if len(misfits):
            verdict = f"Outside the range of {LOW} to {HIGH}: {listed(misfits)}."
        worst = items.loc[(items["infit"] - 1).abs().nlargest(6).index]
        return say(
            f"The items have an infit of {span(items['infit'])}. {verdict}",
            ITEM_FIT.show(worst, "The items that fit least well.", mark=~worst["fits"]),
        )


@step
def item_fit(scores: Scores | DataSet) -> ItemFit:
    """Rasch or partial credit difficulties, with infit and outfit mean squares.

    Squared residuals are averaged over each person's posterior, so both are 1 for a fitting item
    however few items a person took.

    >>> from scorelab.subscores.simulation import example
    >>> bool(item_fit(example()).items["fits"].all())
    True
    """
    data = data_set(scores)
    calibration = trait.calibrate(data, "rasch")
    theta, prior = trait.grid(data, calibration.curves)
    probabilities, points = calibration.curves.probabilities(theta), calibration.curves.points
    mean = probabilities @ points
    variance = np.maximum(probabilities @ points**2 - mean**2, 1e-9)
    sums = np.zeros((3, len(data.items)))
    for block in data.blocks:
        posterior, x = trait.posterior_of(calibration.curves, block, theta, prior), block.scores
        posterior = data.weighted(block, posterior)
        e, v = mean[:, block.columns], variance[:, block.columns]
        people, first, second = (posterior.T @ block.masked(p) for p in (block.given, x, x * x))
        squares = second - 2 * first * e + people * e**2
        sums[:, block.columns] += [squares.sum(0), (people * v).sum(0), (squares / v).sum(0)]
    table = pd.DataFrame(
        {
            "item": data.items.index,
            "n": np.diag(data.joint).astype(int),
            "mean": data.moments[0],
            "difficulty": calibration.items["b"].to_numpy(),
            "infit": sums[0] / sums[1],
            "outfit": sums[2] / np.diag(data.joint_weight),
        }
    )
    return ItemFit(table.assign(fits=table["infit"].between(LOW, HIGH)))
