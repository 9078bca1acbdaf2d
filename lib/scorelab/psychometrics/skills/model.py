"""The model that scores people, and holds none: item curves, passages and correlated skills."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtr, ndtri

from scorelab.errors import InputError
from scorelab.names import quote, some
from scorelab.prose import counted
from scorelab.psychometrics.irt import likelihood
from scorelab.psychometrics.irt.curves import Array, Curves, normal_grid
from scorelab.psychometrics.irt.likelihood import normalise
from scorelab.psychometrics.irt.sample import earned_categories
from scorelab.psychometrics.scores import Scores, as_numbers, as_table
from scorelab.psychometrics.skills.answers import (
    FEWEST_NODES,
    Answers,
    Scale,
    gather,
    grid,
    separate_passages,
)
from scorelab.psychometrics.skills.factors import Factors
from scorelab.reporting import Block, Plotted, coded, say, table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SWEEPS = 3  # a fixed number, so that nobody's score depends on who else is scored
PEOPLE = 20_000  # scored at a time
CELLS = 400_000  # people times skills times nodes, combined at a time
STRONGEST = 0.96  # correlation of an item's normal variable with its skill and passage
PRIOR_PEOPLE = 10  # the weight, in each item's loading, of the other items' mean


class SkillModel(Plotted):
    """Skills with mean 0 and SD 1 among the people who were fitted.

    `correlations` and their `standard_errors` are skills by skills. `loadings` is items by skills,
    and blank where an item does not count. `dependent_items` lists the pairs that were found to
    share more than their skills, with their `residual` correlation.

    `items` has what scoring needs: each item's `skill`, `max_score`, slope `a`, difficulty `b` and
    intercepts `d0`, `d1`, ... (blank for a score that nobody earned). Its `passage`, which may be a
    set of dependent items, has an effect of SD `passage_sd`. `shared_error` is the covariance that
    any other ties between items add to the errors of the `scales`. `halo` is any part of the
    correlations, their diagonal included, that is due to raters and so counts as error in scores.
    """

    items: pd.DataFrame
    loadings: pd.DataFrame
    correlations: pd.DataFrame
    standard_errors: pd.DataFrame
    dependent_items: pd.DataFrame
    shared_error: Array
    nodes: int
    halo: Array | None = None

    def view(self) -> Block:
        skills = counted(len(self.correlations), "skill")
        said = f"{counted(len(self.items), 'item')} measure {skills}."
        if len(self.dependent_items):
            said += f" `dependent_items` lists {counted(len(self.dependent_items), 'pair')}."
        matrix = self.correlations.rename_axis("skill").rename(index=str, columns=str)
        return say(coded(said), table(matrix, "Correlations of the true skills."))

    def draw(self) -> "Figure":
        """The items' loadings on each skill, beside the skills' correlations."""
        import seaborn as sns

        from scorelab.reporting import style

        names = [style.wrap(str(skill), 18) for skill in self.correlations]
        figure, axes = style.panels(2, 2, style.WIDTH / 2, 1.5 + 0.4 * len(names))
        sns.stripplot(self.loadings.set_axis(names, axis=1), orient="h", size=3, ax=axes[0])
        axes[0].set(xlim=(0, 1), xlabel="Standardised loading", title="A. The items")
        labels = {"xticklabels": names, "yticklabels": False, "annot": len(names) < 9, "fmt": ".2f"}
        sns.heatmap(self.correlations, vmin=-1, vmax=1, cmap="vlag", ax=axes[1], **labels)
        axes[1].set(title="B. The skills' correlations", xlabel="", ylabel="")
        return figure

    @cached_property
    def curves(self) -> Curves:
        intercept = self.items.filter(regex=r"^d\d+$").astype(float).fillna(-np.inf).to_numpy()
        return Curves(self.items["a"].to_numpy(float), intercept, np.zeros(len(self.items)))

    def scales(self, answers: Answers) -> list[Scale]:
        """The answers to each skill's own items, and then to each item of several skills."""
        number = scale_numbers(self.loadings.notna().to_numpy())
        columns = (np.flatnonzero(number == n) for n in range(number.max() + 1))
        return [Scale.of(answers, at, self.curves, self.items, self.nodes) for at in columns]

    def score(self, scores: Scores, borrow: bool = True) -> pd.DataFrame:
        """Each person's posterior mean on each skill, and its standard error as `<skill>_se`.

        `scores` has a column for every item, with NaN where it was not given. A skill's score
        borrows from the other skills, or with `borrow=False` comes from its own items alone. It is
        blank for a person who took none of them.
        """
        people = as_table(scores)
        if not isinstance(scores, pd.DataFrame):
            if (count := people.shape[1]) != len(self.items):
                raise InputError(f"The scores have {count} columns, for {len(self.items)} items.")
            people.columns = self.items.index
        require_items(people.columns, self.items.index)
        return self.score_form(people, borrow)

    def score_form(self, people: pd.DataFrame, borrow: ArrayLike) -> pd.DataFrame:
        """The same from the columns of any of the items. `borrow` can differ by skill."""
        columns, names = self.items.index.get_indexer(people.columns), list(self.correlations)
        counts = self.loadings.notna().to_numpy(np.float32)[columns]
        result = np.empty((len(people), len(names), 2))
        for start in range(0, len(people), PEOPLE):
            values = as_numbers(people.iloc[start : start + PEOPLE])
            refuse_impossible(values, self.items["max_score"].iloc[columns])
            shape, took = (len(values), len(self.items)), ~np.isnan(values) @ counts > 0
            scored = self.posteriors(
                gather([(np.arange(shape[0]), columns, values)], shape), borrow
            )
            result[start : start + PEOPLE] = np.where(took[:, :, None], scored, np.nan)
        labels = [label for name in names for label in (name, f"{name}_se")]
        return pd.DataFrame(result.reshape(-1, len(labels)), people.index, labels, copy=False)

    def posteriors(self, answers: Answers, borrow: ArrayLike) -> Array:
        """People by skills: the posterior mean and SD."""
        scales, people, count = self.scales(answers), answers.shape[0], len(self.correlations)
        logs = np.zeros((len(scales), people, self.nodes))
        for k, scale in enumerate(scales):
            logs[k, scale.rows] = scale.outcomes @ scale.log_likelihood()
        loadings = self.loadings.to_numpy()[[scale.columns[0] for scale in scales]]
        counts = ~np.isnan(loadings)  # scales by skills
        mix = np.vstack([np.eye(count), np.nan_to_num(loadings[count:]) + 1e-6 * counts[count:]])
        mix /= np.sqrt(np.diag(mix @ self.correlations.to_numpy() @ mix.T))[:, None]
        prior = mix @ self.correlations.to_numpy() @ mix.T
        halo = 0 * prior if self.halo is None else mix @ self.halo @ mix.T
        heard = counts.T | np.broadcast_to(borrow, count)[:, None]  # skills by scales
        result = np.empty((people, count, 2))
        for used in np.unique(heard, axis=0):
            skills, square = np.flatnonzero((heard == used).all(axis=1)), np.ix_(used, used)
            step = max(CELLS // (used.sum() * self.nodes), 200)
            for rows in (slice(at, at + step) for at in range(0, people, step)):
                scores = _combine(
                    logs[used, rows], *(m[square] for m in (prior, self.shared_error, halo))
                )
                result[rows, skills] = scores[:, used.cumsum()[skills] - 1]
        return result


def as_correlations(covariance: Array) -> Array:
    return covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))


def scale_numbers(pattern: Array) -> Array:
    """Each item's skill, from items by skills. An item of several gets a number of its own."""
    several = pattern.sum(axis=1) > 1
    return np.where(several, pattern.shape[1] + several.cumsum() - 1, pattern.argmax(axis=1))


def _combine(logs: Array, prior: Array, shared_error: Array, halo: Array) -> Array:
    """Posterior means and SDs from the scales' log likelihoods, by expectation propagation.

    In turn, each likelihood is replaced by the normal one that gives the same posterior mean and
    variance, given what the other scales say.
    """
    count, people, nodes = logs.shape
    powers = np.array([grid(nodes), grid(nodes) ** 2])
    covariance = np.repeat(prior[:, :, None], people, axis=2)
    mean, precision, shift = np.zeros((3, count, people))
    finest = (powers[0, 1] - powers[0, 0]) ** 2 / 4
    for k in list(range(count)) * (SWEEPS if count > 1 else 1):
        column = covariance[k].copy()
        others = np.array([mean[k] / column[k] - shift[k], 1 / column[k] - precision[k]])
        posterior = normalise(logs[k] + (others.T * [1, -0.5]) @ powers)
        first, second = powers @ posterior.T
        variance = np.minimum(np.maximum(second - first**2, finest), 1 / others[1])
        precision[k], shift[k] = 1 / variance - others[1], first / variance - others[0]
        gain = column / column[k]
        mean += gain * (first - mean[k])
        covariance -= gain[:, None] * (gain * (column[k] - variance))
    weights = covariance * precision
    shared = np.einsum("klp,klp->kp", shared_error @ weights, weights)
    variance = np.einsum("kkp->kp", covariance)
    if halo.any():  # Regress the true skills on those that the raters saw.
        back = (prior - halo) @ np.linalg.pinv(prior, 1e-6) / np.sqrt(1 - np.diag(halo))[:, None]
        known = np.einsum("ka,abp,kb->kp", back, prior[..., None] - covariance, back, optimize=True)
        mean, variance = back @ mean, np.maximum(1 - known, variance)
    return np.stack([mean.T, np.sqrt(variance + shared).T], axis=2)


def require_items(columns: pd.Index, items: pd.Index) -> None:
    """Refuse columns that are not exactly these items, in any order."""
    missing, unknown = items.difference(columns, False), columns.difference(items, False)
    faults = {
        "The scores have no column for {}. Add it, with NaN if it was not given.": missing,
        "No skill is known for {}. Correct the name, or drop the column.": unknown,
        "The scores have more than one column for {}. Keep one.": columns[columns.duplicated()],
    }
    if problems := [
        text.format(some(list(map(str, at)))) for text, at in faults.items() if len(at)
    ]:
        raise InputError(*problems)


def refuse_impossible(values: Array, max_score: pd.Series) -> None:
    """Scores must be whole points from 0 to each item's maximum, or NaN."""
    wrong = (values < 0) | (values > max_score.to_numpy(np.uint8))
    if values.dtype.kind == "f":
        wrong |= np.floor(values) < values
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise InputError(
            f"Item {quote(str(max_score.index[column]))}: the score {values[row, column]:g} is not "
            f"a whole number from 0 to {max_score.iloc[column]}. Use NaN if it was not given."
        )


def scoring_items(factors: Factors, passages: pd.Series) -> tuple[pd.DataFrame, Array]:
    """The columns of `SkillModel.items` that scoring needs, and its `shared_error`.

    `passages` is indexed by item. Tied items of one scale get a normal effect between them.
    """
    pairs, scale = factors.pairs, scale_numbers(factors.pattern)
    i, j = pairs.first[factors.tied], pairs.second[factors.tied]
    inside = scale[i] == scale[j]
    links = coo_array((np.ones(inside.sum()), (i[inside], j[inside])), (len(scale),) * 2)
    unit = connected_components(links, directed=False)[1]
    for number in range(scale.max() + 1):
        unit[scale == number] = separate_passages(unit[scale == number])

    kept = np.maximum(factors.loadings[0], 0)
    loading = np.sqrt(np.maximum((kept @ factors.correlations[0] * kept).sum(axis=1), 0))
    counted = (loading > 0) & (pairs.hermite[0, :, 0] > 1e-6)
    usual = np.average(loading, weights=pairs.takers * counted + 1e-9)
    loading += (usual - loading) * PRIOR_PEOPLE / (pairs.takers + PRIOR_PEOPLE)
    loading = np.minimum(loading, STRONGEST) * counted

    # An effect's variance, in units of the skill's, is residual over fitted correlation.
    inside = (unit[pairs.first] == unit[pairs.second]) & (unit[pairs.first] >= 0)
    fitted, within = loading[pairs.first] * loading[pairs.second], unit[pairs.first[inside]]
    products = pairs.weight * fitted * [factors.residuals, fitted]
    excess, whole = (np.bincount(within, each[inside], len(unit) + 1) for each in products)
    variance = np.clip(excess / (whole + 1e-9), 0, 6)[unit]
    joint = _partial_credit(pairs.shares, np.minimum(loading * np.sqrt(1 + variance), STRONGEST))
    curves = replace(joint, slope=joint.slope / np.sqrt(1 + variance) * counted)

    theta, prior = normal_grid(FEWEST_NODES)
    strength = curves.slope * ((prior * theta) @ joint.expected(theta)) / np.sqrt(1 + variance)
    apart = (unit[i] != unit[j]) | (unit[i] < 0)
    shared = _shared_error(factors, scale, curves.slope, strength, apart)
    names = passages.astype(object).where(passages.notna(), passages.index.map("with {}".format))
    first = np.unique(unit, return_index=True, return_inverse=True)
    columns = {
        "passage": passages.astype(object).where(unit < 0, names.to_numpy()[first[1][first[2]]]),
        "passage_sd": np.sqrt(variance),
        "max_score": curves.highest,
        "a": curves.slope,
        "b": replace(curves, slope=np.where(counted, curves.slope, np.nan)).difficulty,
        **{f"d{k}": np.where(np.isfinite(d), d, np.nan) for k, d in enumerate(curves.intercept.T)},
    }
    return pd.DataFrame(columns, passages.index.rename("item")), shared


def _partial_credit(shares: Array, loading: Array) -> Curves:
    """The generalised partial credit curves that fit best what these loadings imply.

    They keep each score's share of the people, and each item's covariance with its skill.
    """
    theta, prior = normal_grid(41, 5)
    threshold = ndtri(np.clip(shares.cumsum(axis=1), 0, 1))[:, :, None]
    strength = loading[:, None, None]
    below = ndtr((threshold - strength * theta) / np.sqrt(1 - strength**2))
    expected = np.maximum(np.diff(below, axis=1, prepend=0), 0) * prior
    earned, points = earned_categories(shares), np.arange(shares.shape[1])

    # Start from the curves that are exact if the skill is normal among those with each score.
    centred = points - (shares @ points)[:, None]
    variance = (shares * centred**2).sum(axis=1) + 1e-9
    regression = expected @ theta @ points / variance
    slope = regression / (1 - regression**2 * variance)
    start = np.log(shares + 1e-9) - (slope * regression)[:, None] * centred**2 / 2
    start -= np.take_along_axis(start, earned.argmax(axis=1)[:, None], axis=1)
    curves = Curves(slope, np.where(earned, start, -np.inf), np.zeros(len(slope)))
    free = curves.free
    paired, ridge = free.T[:, :, None] & free.T[:, None], 1e-7 * np.eye(len(free))
    for _ in range(5):
        chance = curves.without_guessing(theta)
        gradient = free * likelihood.gradient(curves, theta, chance, expected)
        information = likelihood.information(curves, theta, chance, expected.sum(axis=1))
        step = np.linalg.solve(information * paired + ridge, gradient.T[..., None])[..., 0].T
        curves = curves.with_parameters(curves.parameters + (step / np.abs(step[0]).clip(1))[free])
    return replace(curves, slope=np.maximum(curves.slope, 0))


def _shared_error(
    factors: Factors, scale: Array, slope: Array, strength: Array, apart: Array
) -> Array:
    """The covariance that the tied pairs marked `apart` add to the errors of the scales."""
    pairs, shape = factors.pairs, (scale.max() + 1,) * 2
    i, j, tied = pairs.first, pairs.second, factors.tied
    products = (pairs.people * slope[i] * slope[j])[tied] * apart * factors.error_covariance[0]
    shared = coo_array((products, (scale[i[tied]], scale[j[tied]])), shape).toarray()
    every = pairs.people * strength[i] * strength[j]
    total = coo_array((every, (scale[i], scale[j])), shape).toarray()
    total += total.T + np.diag(np.bincount(scale, pairs.takers * strength**2))
    return np.maximum(shared + shared.T, 0) / (total + 1e-9)
