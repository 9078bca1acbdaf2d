"""Answers held sparsely, and what those to one skill's items say about that skill."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy.sparse import csc_array, csr_array, hstack

from scorelab.psychometrics.irt.curves import Array, Curves
from scorelab.psychometrics.irt.likelihood import normalise

Answers: TypeAlias = csc_array  # people by items: points earned plus 1; no entry if not given
LIMIT = 6.0  # of the grid, in standard deviations
FEWEST_NODES, MOST_NODES = 33, 241


def gather(blocks: Sequence[tuple[Array, Array, Array]], shape: tuple[int, int]) -> Answers:
    """Join blocks of (rows, columns, scores), which hold NaN where an item was not given."""
    sizes = np.zeros((len(blocks), shape[1]), dtype=np.intp)
    for size, (_, columns, scores) in zip(sizes, blocks, strict=True):
        size[columns] = len(scores) - np.isnan(scores).sum(axis=0)
    starts = np.append(0, sizes.sum(axis=0).cumsum())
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


def sum_over(answers: Answers, values: Array) -> Array:
    """For each person, the sum of `values` over the items that they were given."""
    return (given(answers) @ values.astype(np.float32)).astype(float)


def distinct_rows(answers: csr_array) -> tuple[Array, Array]:
    """Each row's number among the different rows, found by hashing, and one row with each."""
    keys = np.random.default_rng(0).integers(2**63, size=answers.shape[1], dtype=np.uint64)
    number, distinct = pd.factorize(answers @ keys)
    example = np.zeros(len(distinct), dtype=np.intp)
    example[number] = np.arange(len(number))
    return number, example


def tally(answers: Answers, width: int, weights: Array | None = None) -> Array:
    """Items by scores: the number of people who earned each, or their weight."""
    ends = answers.indptr[1:-1]
    parts = zip(np.split(answers.data, ends), np.split(answers.indices, ends), strict=True)
    counts = [
        np.bincount(codes, None if weights is None else weights[people], width + 1)[1:]
        for codes, people in parts
    ]
    return np.array(counts)


def most_information(curves: Curves) -> Array:
    """The most that each item says about a person, at any ability."""
    chance = curves.by_score(grid(FEWEST_NODES))
    variance = curves.points**2 @ chance - (curves.points @ chance) ** 2
    return curves.slope**2 * variance.max(axis=1)


def nodes_needed(information: Array, answers: Answers) -> int:
    """The size of a grid fine enough for anybody's posterior, from items' `most_information`."""
    half = np.ceil(LIMIT * np.sqrt(1 + sum_over(answers, information).max(initial=0)) / 1.4)
    return int(np.clip(2 * half + 1, FEWEST_NODES, MOST_NODES))


@cache
def grid(nodes: int) -> Array:
    return np.linspace(-LIMIT, LIMIT, nodes)


@cache
def second_difference(nodes: int) -> tuple[Array, Array]:
    """The eigenvalues and eigenvectors of ½·d²/dθ² on the grid."""
    steps = np.diff(np.eye(nodes), axis=0) / (grid(nodes)[1] - grid(nodes)[0])
    values, vectors = np.linalg.eigh(-steps.T @ steps / 2)
    return values, vectors


def blur(variance: float, nodes: int) -> Array:
    """The chance of moving between two nodes when an effect with this variance is added.

    It is a diffusion, which stays right when the effect is finer than the grid.
    """
    values, vectors = second_difference(nodes)
    return np.maximum(vectors * np.exp(variance * values) @ vectors.T, 0) + 1e-14


@dataclass(frozen=True)
class Patterns:
    """The answers of the people at `rows` to one skill's items, as one outcome for each unit.

    A unit is a passage, or an item that stands alone. The outcomes are numbered: first every score
    on every item, then the patterns of answers that occur in each passage. `outcome` lists them
    person by person, from `starts`, in a quarter of the room that their matrix takes.
    `passages` holds, for each passage, its items and a matrix of its patterns by item scores.
    """

    rows: Array
    outcome: Array
    starts: Array
    count: int  # of outcomes
    passages: tuple[tuple[Array, csr_array], ...]
    width: int  # of an item's scores

    @classmethod
    def of(cls, answers: Answers, passage: Array, width: int) -> "Patterns":
        """`passage` numbers each item's passage, and is −1 for an item that stands alone."""
        took = np.zeros(answers.shape[0], dtype=bool)
        took[answers.indices] = True
        rows = np.flatnonzero(took).astype(np.int32)
        alone, size = np.flatnonzero(passage < 0), len(passage) * width
        outcomes, passages = [_one_hot(answers[:, alone].tocsr(), alone, width, size)], []
        for number in np.unique(passage[passage >= 0]):
            items = np.flatnonzero(passage == number)
            part = answers[:, items].tocsr()
            takers = np.diff(part.indptr) > 0
            part = part[takers]
            pattern, example = distinct_rows(part)
            passages.append((items, _one_hot(part[example], items, width, size)))
            entries = np.ones(len(pattern), np.uint8), pattern, np.append(0, takers.cumsum())
            outcomes.append(csr_array(entries, (len(takers), len(example))))
        joined = hstack(outcomes, format="csr") if passages else outcomes[0]
        outcome = joined.indices.astype(np.min_scalar_type(joined.shape[1]))
        starts = joined.indptr[np.append(rows, len(took))]
        return cls(rows, outcome, starts, joined.shape[1], tuple(passages), width)

    def outcomes(self, first: int = 0, people: int | None = None) -> csr_array:
        """People by outcomes, as 0 or 1: for everybody, or for some `people` from the `first`."""
        starts = self.starts[first : people and first + people + 1]
        columns = self.outcome[starts[0] : starts[-1]].astype(starts.dtype)
        entries = np.ones(len(columns), np.float32), columns, starts - starts[0]
        return csr_array(entries, (len(starts) - 1, self.count))

    def tables(self, curves: Curves, nodes: int) -> tuple[Array, list[Array]]:
        """The log likelihood of each item score, and the likelihood of each passage's patterns.

        Factors that do not depend on ability are left out, so a score that nobody in the
        calibration earned has a likelihood too.
        """
        theta = grid(nodes)
        logits = (curves.slope[:, None] * np.arange(self.width))[:, :, None] * theta
        earnable = logits[:, : len(curves.points)] + curves.intercept[..., None]
        logs = (logits - np.logaddexp.reduce(earnable, axis=1, keepdims=True)).reshape(-1, nodes)
        return logs, [normalise(patterns @ logs) for _, patterns in self.passages]

    def log_likelihood(self, curves: Curves, passage_variance: Array, nodes: int) -> Array:
        """Outcomes by nodes, with each passage's effect integrated out."""
        logs, likelihoods = self.tables(curves, nodes)
        blurred = [
            np.log(likelihood @ blur(passage_variance[items[0]], nodes))
            for (items, _), likelihood in zip(self.passages, likelihoods, strict=True)
        ]
        return np.vstack([logs, *blurred])


def _one_hot(part: csr_array, items: Array, width: int, size: int) -> csr_array:
    columns = (items * width - 1).astype(np.int32)[part.indices]
    columns += part.data
    return csr_array((np.ones(part.nnz, np.uint8), columns, part.indptr), (part.shape[0], size))
