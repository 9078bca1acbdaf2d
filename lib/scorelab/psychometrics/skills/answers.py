"""Answers held sparsely, and what those to one skill's items say about that skill."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy.linalg import toeplitz
from scipy.sparse import csc_array, csr_array, hstack
from scipy.special import ive

from scorelab.psychometrics.irt.curves import Array, Curves
from scorelab.psychometrics.irt.likelihood import normalise

Answers: TypeAlias = csc_array  # people by items: points earned plus 1; no entry if not given
Block: TypeAlias = tuple[Array, Array, Array]  # rows, columns and scores, with NaN if not given
LIMIT = 6.0  # of the grid, in standard deviations
FEWEST_NODES, MOST_NODES = 33, 241


def gather(blocks: Sequence[Block], shape: tuple[int, int]) -> Answers:
    """Join blocks of (rows, columns, scores), which hold NaN where an item was not given."""
    sizes = np.zeros((len(blocks), shape[1]), dtype=np.intp)
    for size, (_, columns, scores) in zip(sizes, blocks, strict=True):
        size[columns] = len(scores) - np.isnan(scores).sum(axis=0)
    starts = np.r_[0, sizes.sum(axis=0).cumsum()]
    people, codes = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.uint8)
    firsts = starts[:-1] + sizes.cumsum(axis=0) - sizes  # of each block's answers to each item
    for size, first, (rows, columns, scores) in zip(sizes, firsts, blocks, strict=True):
        taken, size = ~np.isnan(scores.T), size[columns]
        place = np.repeat(first[columns] - size.cumsum() + size, size) + np.arange(size.sum())
        people[place], codes[place] = np.broadcast_to(rows, taken.shape)[taken], scores.T[taken] + 1
    return csc_array((codes, people, starts.astype(np.int32)), shape)


def given(answers: Answers) -> csc_array:
    """People by items: 1 where the item was given."""
    ones = np.ones(answers.nnz, np.float32)
    return csc_array((ones, answers.indices, answers.indptr), answers.shape)


def uptake(answers: Answers, member: Array, w: Array) -> Array:
    """Parts by items: the share of each part's takers who took it. `member` is items by parts."""
    took = given(answers)
    takers = (took @ member.astype(np.float32) > 0) * w[:, None]
    return (took.T @ takers / takers.sum(axis=0)).T


def nodes_needed(curves: Curves, answers: Answers) -> int:
    """The size of a grid that is fine enough for anybody's posterior."""
    chance = curves.by_score(grid(FEWEST_NODES))
    variance = curves.points**2 @ chance - (curves.points @ chance) ** 2
    most = (given(answers) @ np.float32(curves.slope**2 * variance.max(axis=1))).max(initial=0)
    return int(np.clip(2 * np.ceil(LIMIT * np.sqrt(1 + most) / 1.4) + 1, FEWEST_NODES, MOST_NODES))


def grid(nodes: int) -> Array:
    return np.linspace(-LIMIT, LIMIT, nodes)


def _passage_effect(variance: float, nodes: int) -> Array:
    """The chance of moving between two nodes when an effect with this variance is added.

    It is a diffusion, which stays right when the effect is finer than the grid.
    """
    chance = toeplitz(ive(np.arange(nodes), variance / (2 * LIMIT / (nodes - 1)) ** 2)) + 1e-14
    return chance / chance.sum(axis=0)


def separate_passages(passage: Array) -> Array:
    """The passages that can be told from the skill: those of two items or more, but not of all."""
    sizes = np.bincount(passage + 1)[passage + 1]
    return np.where((sizes > 1) & (sizes < len(passage)), passage, -1)


@dataclass(frozen=True)
class Scale:
    """Items that measure one thing (`columns` of the answers), and the people at `rows`.

    `outcomes` marks each person's outcomes among these: every score on every item that stands
    alone, and then the patterns of answers that occur in each passage. `passages` holds the
    variance of each passage's effect, and a matrix of its patterns by item scores.
    """

    columns: Array
    curves: Curves
    rows: Array
    outcomes: csr_array
    passages: tuple[tuple[float, csr_array], ...]
    width: int  # of an item's scores
    nodes: int

    @classmethod
    def of(
        cls, answers: Answers, columns: Array, curves: Curves, items: pd.DataFrame, nodes: int
    ) -> "Scale":
        """`items` has the `passage`, `passage_sd` and `max_score` of every item."""
        answers, items = answers[:, columns], items.iloc[columns]
        passage = separate_passages(pd.factorize(items["passage"])[0])
        width = max(int(items["max_score"].max()) + 1, len(curves.points))
        alone, size = np.flatnonzero(passage < 0), len(columns) * width
        outcomes, passages = [_one_hot(answers[:, alone].tocsr(), alone, width, size)], []
        keys = np.random.default_rng(0).integers(2**63, size=len(columns), dtype=np.uint64)
        for number in np.unique(passage[passage >= 0]):
            inside = np.flatnonzero(passage == number)
            part = answers[:, inside].tocsr()
            takers, hashed = np.flatnonzero(np.diff(part.indptr)), part @ keys[inside]
            _, example, pattern = np.unique(hashed[takers], return_index=True, return_inverse=True)
            variance = items["passage_sd"].iloc[inside[0]] ** 2
            passages.append((variance, _one_hot(part[takers[example]], inside, width, size)))
            entries = np.ones(len(takers), np.uint8), np.array([takers, pattern], np.int32)
            outcomes.append(csr_array(entries, (len(hashed), len(example))))
        joined = hstack(outcomes, format="csr")
        rows = np.flatnonzero(np.diff(joined.indptr))
        return cls(columns, curves.take(columns), rows, joined[rows], tuple(passages), width, nodes)

    def log_likelihood(self, items: Array | bool = True) -> Array:
        """Outcomes by nodes, from all the items or those marked, with passages integrated out.

        Factors that do not depend on ability are left out, so a score that nobody in the
        calibration earned has a likelihood too.
        """
        slope, intercept = self.curves.slope * items, self.curves.intercept
        logits = (slope[:, None] * np.arange(self.width))[:, :, None] * grid(self.nodes)
        earnable = logits[:, : intercept.shape[1]] + intercept[..., None]
        logs = logits - np.logaddexp.reduce(earnable, axis=1, keepdims=True)
        logs = logs.reshape(-1, self.nodes)
        integrated = [
            np.log(normalise(patterns @ logs) @ _passage_effect(variance, self.nodes))
            for variance, patterns in self.passages
        ]
        return np.vstack([logs, *integrated])

    def posterior(self, items: Array | bool = True) -> Array:
        """The takers' posteriors from these items alone, or from those marked."""
        table, prior = self.log_likelihood(items).astype(np.float32), -(grid(self.nodes) ** 2) / 2
        posterior = self.outcomes @ table
        posterior += prior.astype(np.float32)
        return normalise(posterior)

    def evidence(self, items: Array | bool = True) -> Array:
        """Each `posterior`'s mean, and the share of the prior variance that it removes."""
        powers = np.array([grid(self.nodes), grid(self.nodes) ** 2], np.float32)
        mean, second = powers @ self.posterior(items).T
        return np.array([mean, 1 - second + mean**2])


def _one_hot(part: csr_array, items: Array, width: int, size: int) -> csr_array:
    columns = (items * width - 1).astype(np.int32)[part.indices]
    columns += part.data
    return csr_array((np.ones(part.nnz, np.uint8), columns, part.indptr), (part.shape[0], size))
