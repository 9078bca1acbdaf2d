"""How harshly each rater marks: a rating's total as person + task − severity, by least squares.

People's effects are fixed, so nothing is assumed about whose scripts went to whom. Raters are then
compared only where they marked the same people, and no result moves if all of one person's marks
do. A *script* is one person's work on one task, and a *rating* one rater's marks for it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

from scorelab.psychometrics.inference import two_sided
from scorelab.psychometrics.sampling import Array, Sampling
from scorelab.responses import MIN_GROUP, Responses

SCRIPT = ["person", "task"]
ZERO = 1e-7
UNCONNECTED = 0.1  # of their ratings from other panels, at which two groups are not compared


def criterion_marks(responses: Responses, *, others: bool = False) -> pd.DataFrame:
    """The marks of the people analysed, with each item's highest score, `top`.

    `person` numbers the people of all forms, one form after another. The `others` in the file, if
    they are wanted, follow.
    """
    assert responses.ratings is not None
    forms, marks = responses.forms, responses.ratings
    people = pd.concat(pd.DataFrame({"form": name, "id": f.persons}) for name, f in forms.items())
    people = pd.concat([people, marks[["form", "id"]]] if others else [people]).drop_duplicates()
    people = people.astype({"form": marks["form"].dtype}).assign(person=np.arange(len(people)))
    seen = marks.groupby("item", observed=False)["points"].max()
    top = responses.items["max_score"] * responses.items.get("point", responses.unit)
    top = top.reindex(seen.index).fillna(seen.clip(1))
    sign = np.where(responses.items["reverse"].reindex(seen.index, fill_value=False), -1, 1)
    at = marks["item"].cat.codes.to_numpy()
    return marks.assign(top=top.to_numpy()[at], points=sign[at] * marks["points"]).merge(people)


def everybody(responses: Responses) -> Sampling:
    return Sampling.concat([form.sampling for form in responses.forms.values()])


def numbered(table: pd.DataFrame, keys: list[str]) -> NDArray[np.intp]:
    """Each row's combination of these columns, numbered from 0 in sorted order."""
    return table.groupby(keys).ngroup().to_numpy()


def indicators(codes: NDArray, values: NDArray | None = None) -> csr_array:
    """Rows by groups, with 1 or the row's value where it belongs."""
    values = np.ones(len(codes)) if values is None else values
    return csr_array((values, codes, np.arange(len(codes) + 1)))


def totals(marks: pd.DataFrame) -> pd.DataFrame:
    """A row a rating of one section, with its `total` as if all tasks had equal points.

    `worth` turns that back into the task's own points. A criterion that a rater left blank is
    filled in from their others. `share` is the rating's part in its script's mark.
    """
    tasks = marks.drop_duplicates("item").groupby("task")["top"].sum()
    usual = marks.groupby("item")["points"].transform("mean")
    keys = ["form", *SCRIPT, "rater", "rescored"]
    marks = marks.assign(points=marks["points"] - usual)
    rated = marks.groupby(keys)[["points", "top"]].sum().reset_index()
    script, counted = numbered(rated, SCRIPT), ~rated["rescored"].to_numpy()
    return rated.assign(
        total=rated["points"] / rated["top"] * tasks.mean(),
        worth=tasks.reindex(rated["task"]).to_numpy() / tasks.mean(),
        share=counted / np.bincount(script, counted)[script],
    )


class Gap(NamedTuple):
    """How many `points` harsher some people's marking was than others'; NaN if that is unknown.

    Between two forms, it may rest on `rescored` scripts, and be `used` to mend their link.
    """

    points: float = np.nan
    se: float = np.nan
    p: float = np.nan
    rescored: int = 0
    used: bool = False


@dataclass(frozen=True, repr=False)
class Severities:
    """The raters of one section. `of` is each rating's rater, as a position among them.

    `panel` numbers the sets of raters whom the marking plan connects. Only contrasts within a
    panel have a meaning.
    """

    of: NDArray[np.intp]
    severity: Array
    panel: NDArray[np.intp]
    covariances: Array  # by the model, and by the sandwich

    def contrast(self, weights: Array) -> tuple[Array, Array]:
        """Weighted sums of severities, one a row, and their standard errors.

        The sandwich allows for halo and for erratic raters, but is blind where a comparison rests
        on a few scripts, so the larger of the two errors is taken.
        """
        variances = (weights @ self.covariances * weights).sum(axis=-1)
        return weights @ self.severity, np.sqrt(variances.max(axis=0).clip(0))

    def gap(self, rated: pd.DataFrame, people: Sampling, some: NDArray, others: NDArray) -> Gap:
        """The severity that `some` people met, summed over their scripts, less that of `others`.

        It is unknown if the two met different panels. Its test allows for the luck of the draw.
        """
        parts = (rated["share"] * rated["worth"]).to_numpy()
        loads = csr_array((parts, (rated["person"], self.of)), (people.n, len(self.panel)))
        marked = people.w * (loads.sum(axis=1) > 0)
        first, second = (marked * side / max(marked @ side, ZERO) for side in (some, others))
        contrast, used = (first - second) @ loads, loads.sum(axis=0)
        by_panel = np.bincount(self.panel, contrast)
        if np.abs(by_panel).sum() / 2 >= UNCONNECTED * (first @ loads).sum():
            return Gap()
        within = used / np.bincount(self.panel, used)[self.panel].clip(ZERO)
        points, se = map(float, self.contrast(contrast - within * by_panel[self.panel]))
        met = loads @ (self.severity - np.bincount(self.panel, within * self.severity)[self.panel])
        luck = people.covariance(first * (met - first @ met) - second * (met - second @ met))
        return Gap(points, se, two_sided(points, float(np.sqrt(se**2 + luck)), people.df))


def fit_severities(rated: pd.DataFrame, raters: list[str], tasks: list[str]) -> Severities:
    """Fit the `totals` of one section. These columns say which rater and task each is of."""
    rater, person = numbered(rated, raters), numbered(rated, ["person"])
    design = hstack([-indicators(rater), indicators(numbered(rated, tasks))], format="csr")
    size, count = np.bincount(person), rater.max() + 1

    def within_person(values: Array) -> Array:
        return values - (np.bincount(person, values) / size)[person]

    explained = indicators(person, size[person] ** -0.5).T @ design
    values, vectors = np.linalg.eigh((design.T @ design - explained.T @ explained).toarray())
    seen, total = values > ZERO, rated["total"].to_numpy()
    inverse = vectors[:, seen] / values[seen] @ vectors[:, seen].T
    effects = inverse @ (design.T @ within_person(total))
    residual, comparisons = within_person(total - design @ effects), len(total) - len(size)
    influence = indicators(person, residual).T @ design
    sandwich = inverse @ (influence.T @ influence) @ inverse * comparisons
    covariances = np.array([inverse * (residual @ residual), sandwich])[:, :count, :count]
    # Raters are connected if they are alike in every direction that the ratings cannot see.
    blind = vectors[:count, ~seen] @ np.random.default_rng(0).normal(size=(~seen).sum())
    panel = (np.abs(blind[:, None] - blind) < ZERO).argmax(axis=1)
    return Severities(rater, effects[:count], panel, covariances / max(comparisons - seen.sum(), 1))


def rater_table(marks: pd.DataFrame, rated: pd.DataFrame) -> pd.DataFrame:
    """One section's raters who marked at least 10 people, each against the mean of their panel.

    A severity or an agreement that would rest on fewer than 10 people is missing.
    """
    fit = fit_severities(rated, ["rater"], ["form", "task"])
    met = rated.drop_duplicates(["person", "rater"])
    table = met.duplicated("person", keep=False).groupby(met["rater"]).agg(["size", "sum"])
    placed = table["sum"].to_numpy() >= MIN_GROUP
    peers = (fit.panel[:, None] == fit.panel) & placed
    severity, se = fit.contrast(np.eye(len(peers)) - peers / peers.sum(axis=1).clip(1)[:, None])
    found = pd.DataFrame({"severity": severity, "se": se, "panel": fit.panel}, table.index)
    found = found[placed & (peers.sum(axis=1) > 1)]
    found["panel"] = found["panel"].rank(method="dense").astype("Int64")
    table = table.assign(n=np.bincount(fit.of), agreement=_agreement(marks)).join(found)
    return table[table["size"] >= MIN_GROUP].reset_index().astype({"rater": "str"})


def _agreement(marks: pd.DataFrame) -> pd.Series:
    """The share of each rater's marks that another rater of the same script matched exactly."""

    def others(keys: list[str]) -> NDArray:
        every, own = numbered(marks, keys), numbered(marks, [*keys, "rater"])
        return np.bincount(every)[every] - np.bincount(own)[own]

    seconds = others(["person", "item"])
    matched = others(["person", "item", "points"]) / seconds.clip(1)
    shared = marks.assign(matched=matched)[seconds > 0].groupby("rater")
    return shared["matched"].mean().where(shared["person"].nunique() >= MIN_GROUP)
