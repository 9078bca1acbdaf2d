"""One skill's items, calibrated on that skill alone, with an effect for each passage."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from scorelab.psychometrics import irt
from scorelab.psychometrics.irt import derivatives
from scorelab.psychometrics.irt.acceleration import accelerate
from scorelab.psychometrics.irt.calibration import calibrate_sample
from scorelab.psychometrics.irt.curves import Array, Curves
from scorelab.psychometrics.irt.likelihood import normalise
from scorelab.psychometrics.irt.sample import Sample, earned_categories
from scorelab.psychometrics.skills.answers import (
    FEWEST_NODES,
    Answers,
    Patterns,
    blur,
    distinct_rows,
    grid,
    most_information,
    nodes_needed,
    second_difference,
    tally,
)

MODEL = irt.MODELS["2pl"]
MOST_CELLS = 40_000_000  # people times items; beyond it, every kth person calibrates
IN_CACHE = 4096  # people whose posteriors are worked out at a time
TOLERANCE, ROUGH = 0.01, 0.3  # in any parameter: of a fit, and of a start
PASSAGE_PRIOR = 0.5  # the SD of passages' variances about their mean
LARGEST_PASSAGE = 6.0  # variance


@dataclass(frozen=True)
class Skill:
    """One skill's items (`columns` of the answers), on the scale where it is N(0, 1).

    `passage_variance` is that of each item's passage, and 0 for an item that stands alone.
    An item that runs against the skill, or whose scores never vary, has a slope of 0.
    """

    columns: Array
    patterns: Patterns
    curves: Curves
    passage_variance: Array
    nodes: int  # of a grid that is fine enough

    def posterior(self, nodes: int, items: Array | None = None) -> Array:
        """The takers' posteriors from this skill's items alone, or from those marked."""
        curves = self.curves
        if items is not None:
            curves = replace(curves, slope=curves.slope * items)
        table = self.patterns.log_likelihood(curves, self.passage_variance, nodes)
        table, log_prior = table.astype(np.float32), (-(grid(nodes) ** 2) / 2).astype(np.float32)
        posterior = np.empty((len(self.patterns.rows), nodes), np.float32)
        for first in range(0, len(posterior), IN_CACHE):
            logs = self.patterns.outcomes(first, IN_CACHE) @ table
            logs += log_prior
            posterior[first : first + IN_CACHE] = normalise(logs)
        return posterior

    def moments(self, nodes: int, items: Array | None = None) -> tuple[Array, Array]:
        """The mean and the variance of each `posterior`."""
        powers = np.array([grid(nodes), grid(nodes) ** 2], np.float32)
        mean, second = powers @ self.posterior(nodes, items).T
        return mean, second - mean**2

    @cached_property
    def rise(self) -> Array:
        """The points that each item gains, on average, for a standard deviation of the skill."""
        theta, prior = irt.normal_grid(FEWEST_NODES)
        return (prior * theta) @ self.curves.expected(theta)


def separate_passages(passage: Array) -> Array:
    """The passages that can be told from the skill: those of two items or more, but not of all."""
    sizes = np.bincount(passage + 1)[passage + 1]
    return np.where((sizes > 1) & (sizes < len(passage)), passage, -1)


def calibrate_skill(answers: Answers, columns: Array, passage: Array, weights: Array) -> Skill:
    """Fit the 2PL or generalised partial credit model, and then add the passages' effects."""
    own, passage = answers[:, columns], separate_passages(passage[columns])
    width = max(int(answers.data.max()), 2)
    patterns = Patterns.of(own, passage, width)
    counts = tally(own, width)
    categories, varies = earned_categories(counts), np.count_nonzero(counts, axis=1) > 1
    rows = patterns.rows[:: -(-len(patterns.rows) * len(columns) // MOST_CELLS)]
    sample = _arrange(own if len(rows) == own.shape[0] else own[rows], weights[rows], width)
    tolerance = ROUGH if patterns.passages else TOLERANCE / 2
    curves = calibrate_sample(sample, pd.Index(columns), MODEL, categories, tolerance).curves
    variance, nodes = np.zeros(len(columns)), nodes_needed(most_information(curves), own)
    if patterns.passages:
        cycle = _em_cycle(patterns, curves, weights[patterns.rows], nodes)
        start = np.append(curves.parameters, np.full(len(patterns.passages), 0.2))
        fitted = accelerate(cycle, start, 0.7, TOLERANCE)[0]
        parameters, variances = np.split(fitted, [len(curves.parameters)])
        curves = curves.with_parameters(parameters)
        for (items, _), value in zip(patterns.passages, variances, strict=True):
            variance[items] = np.clip(value, 0, LARGEST_PASSAGE)
    slope = varies * curves.slope * (1 if varies @ curves.slope >= 0 else -1)
    curves = Curves(np.maximum(slope, 0), curves.intercept, curves.guess)
    return Skill(columns, patterns, curves, variance, nodes)


def _arrange(answers: Answers, weights: Array, width: int) -> Sample:
    """The answers by booklet, as calibration takes them, and still sparse."""
    rows, weights = answers.tocsr(), weights / weights.mean()
    booklet, example = distinct_rows(rows.sign())
    order, given = np.argsort(booklet, kind="stable"), rows[example].sign().toarray()
    points, counts = rows[order], tally(answers, width)
    points.data -= 1
    arranged = points, points.astype(np.float32), booklet[order], given.astype(np.float32), counts
    if np.ptp(weights) == 0:
        return Sample(*arranged, counts, None)
    return Sample(*arranged, tally(answers, width, weights), weights[order].astype(np.float32))


def _em_cycle(
    patterns: Patterns, start: Curves, weights: Array, nodes: int
) -> Callable[[Array], Array]:
    """One cycle for the testlet model, on the items' parameters and the passages' variances."""
    theta, free, size = grid(nodes), start.free, len(start.parameters)
    values, vectors = second_difference(nodes)
    curvature = vectors * values @ vectors.T
    outcomes = patterns.outcomes()
    weighted = outcomes.multiply(weights[:, None].astype(np.float32)).tocsr().T
    edges = np.cumsum([start.intercept.size, *(part.shape[0] for _, part in patterns.passages)])
    slopes = start.owners[0] == 0
    centre, spread = np.array([MODEL.intercept_prior, MODEL.slope_prior])[1 * slopes].T
    diagonal, paired = np.ones(free.shape), free.T[:, :, None] & free.T[:, None, :]
    diagonal[free] = spread**-2.0
    ridge = np.eye(len(free)) * diagonal.T[:, None]
    last, damping = np.zeros(len(patterns.passages)), np.ones(len(patterns.passages))

    def cycle(parameters: Array) -> Array:
        curves = start.with_parameters(parameters[:size])
        variances = np.clip(parameters[size:], 0, LARGEST_PASSAGE)
        logs, likelihoods = patterns.tables(curves, nodes)
        kernels = [blur(variance, nodes) for variance in variances]
        blurred = [one @ kernel for one, kernel in zip(likelihoods, kernels, strict=True)]
        posterior = outcomes @ np.vstack([logs, *map(np.log, blurred)]).astype(np.float32)
        posterior -= (theta**2 / 2).astype(np.float32)
        posterior = normalise(posterior)

        # E-step: the expected number with each item score, by skill plus passage effect.
        counts, *by_pattern = np.split((weighted @ posterior).astype(float), edges[:-1])
        pull, takers = np.zeros((2, len(variances)))
        for p, (_, part) in enumerate(patterns.passages):
            joint = (by_pattern[p] / blurred[p]) @ kernels[p]
            counts += part.T @ (joint * likelihoods[p])
            pull[p], takers[p] = np.vdot(joint @ curvature, likelihoods[p]), by_pattern[p].sum()
        counts = counts.reshape(-1, patterns.width, nodes)

        # M-step: a Fisher scoring step for each item, and for each passage's variance.
        chance, people = curves.without_guessing(theta), counts.sum(axis=1)
        gradient = free * derivatives.gradient(curves, theta, chance, counts)
        gradient[free] += (centre - parameters[:size]) / spread**2
        information = paired * derivatives.information(curves, theta, chance, people) + ridge
        step = np.linalg.solve(information, gradient.T[..., None])[..., 0].T
        items = parameters[:size] + (step / np.maximum(1, np.abs(step).max(axis=0)))[free]

        at_node = weights @ posterior / weights.sum()
        mean = at_node @ theta
        sd = np.sqrt(at_node @ theta**2 - mean**2)
        unknown = sd**2 + mean**2 - weights @ (posterior @ theta) ** 2 / weights.sum()
        score_variance = curves.points**2 @ chance - (curves.points @ chance) ** 2
        precision = curves.slope**2 * (score_variance * people).sum(axis=1)
        error = takers / np.array([precision[part].sum() + 1e-9 for part, _ in patterns.passages])
        pull += (variances.mean() - variances) / PASSAGE_PRIOR**2
        stiffness = takers / 2 / (variances + error + unknown) ** 2 + PASSAGE_PRIOR**-2
        change = np.clip(damping * pull / stiffness, -0.5, 0.5)
        change = np.clip(variances + change, 0, LARGEST_PASSAGE) - variances
        # A variance that swings to and fro, as beside a very hard item, takes half as much.
        damping[(change * last < -0.8 * last**2) & (np.abs(last) > TOLERANCE / 4)] /= 2
        last[:] = change
        variances = variances + change

        # Parameter expansion: rescale so that the skill has mean 0 and variance 1 again.
        stretch, shift = start.scale_directions(items)
        return np.append(items + (sd - 1) * stretch + mean * shift, variances / sd**2)

    return cycle
