"""One banked item's curves, from the numbers in its row and what each column is said to hold.

The curves are built from as few columns as will do. Every other column is then worked out again
from the curves, and must agree with what the row says.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorelab.errors import InputError
from scorelab.names import quote
from scorelab.psychometrics.irt import Curves
from scorelab.psychometrics.irt.sample import MAX_POINTS

# What a column can hold, under its name in `bank_columns`. The steps have a column for each score.
LOCATIONS = {"b": "difficulty", "d": "intercept", "easiness": "-b"}
STEPS = {
    "intercepts": "each score's intercept",
    "step_difficulties": "where neighbouring scores are equally likely",
    "thresholds": "Andrich's, added to b",
    "muraki_steps": "taken from b",
}
OTHERS = {"a": "slope", "c": "guessing", "u": "upper asymptote", "points": "top score"}
ROUNDING = 0.005  # of a number printed with two decimals


class Heading(NamedTuple):
    """A column: its name in the file, what it holds, and the score that it is about, if any."""

    name: str
    role: str
    score: int = 1


Row = Mapping[Heading, float]


def item_curves(row: Row, scaling: float = 1.0) -> Curves:
    """The item that a row describes, with its logits multiplied by `scaling` so that D is 1."""
    slope, guess = value(row, "a", value(row, "score_slopes", 1.0)), value(row, "c", 0.0)
    intercept = _intercepts(row, slope)
    if not slope or not 0 <= guess < 1 or (guess and np.isfinite(intercept).sum() > 2):
        raise InputError(
            f"a slope of {slope:g} with guessing of {guess:g} cannot be. Give logistic slopes, and "
            "guessing as a share, for right/wrong items only."
        )
    _refuse_disagreement(row, slope, intercept, guess)
    top = len(intercept) - 1
    points = value(row, "points", top)
    if points % top or not top <= points <= MAX_POINTS:
        raise InputError(
            f"its `points` of {points:g} are no multiple of the {top} that it is banked with, up "
            f"to {MAX_POINTS}. Correct them."
        )
    step, spread = int(points) // top, np.full(int(points) + 1, -np.inf)
    spread[::step] = intercept * scaling
    return Curves(np.array([slope * scaling / step]), spread[None], np.array([guess]))


def stacked(items: list[Curves]) -> Curves:
    """Single items as one set."""
    intercept = np.full((len(items), max(len(item.points) for item in items)), -np.inf)
    for row, item in zip(intercept, items, strict=True):
        row[: len(item.points)] = item.intercept[0]
    slope, guess = np.array([(item.slope[0], item.guess[0]) for item in items]).T
    return Curves(slope, intercept, guess)


def value(row: Row, role: str, otherwise: float = np.nan, score: int = 1) -> float:
    """What the first column in this role holds."""
    return next((x for column, x in row.items() if column[1:] == (role, score)), otherwise)


def series(row: Row, role: str) -> NDArray:
    """A role's values for 1 point, 2 points and so on, with NaN where one is blank."""
    top = max((column.score for column in row if column.role == role), default=0)
    return np.array([value(row, role, score=score) for score in range(1, top + 1)])


def recast(row: Row, roles: Mapping[str, str]) -> Row:
    """The row with some of its columns in other roles."""
    return {c._replace(role=roles.get(c.role, c.role)): x for c, x in row.items()}


def _intercepts(row: Row, slope: float) -> NDArray:
    """The intercepts from 0 points up; minus infinity for a score that cannot be earned."""
    b = value(row, "b", -value(row, "easiness"))
    for given in series(row, "intercepts"), -series(row, "negated_intercepts"):
        if len(given):
            intercept = np.append(0, np.nan_to_num(given, nan=-np.inf))
            # scorelab counts from the lowest score that anybody earned, whose intercept is 0.
            lowest = 1 + int(np.isfinite(given).argmax())
            logit = slope * b * (len(given) - lowest)
            if not intercept[lowest] and logit and np.isclose(given[-1], -logit, rtol=ROUNDING):
                intercept[0] = -np.inf
            return intercept
    steps = (
        series(row, "step_difficulties"),
        b + series(row, "thresholds"),
        b - series(row, "muraki_steps"),
    )
    logits = next((-slope * np.cumsum(each) for each in steps if len(each)), None)
    if logits is None:
        logits = np.array([value(row, "d") if np.isnan(b) else -slope * b])
    if np.isnan(logits).any():
        raise InputError("it has no difficulty, or lacks one of its steps. Fill that in.")
    return np.append(0, logits)


@np.errstate(invalid="ignore")
def _refuse_disagreement(row: Row, slope: float, intercept: NDArray, guess: float) -> None:
    scores = np.arange(len(intercept))
    logit = intercept[-1] / (scores[-1] - np.isfinite(intercept).argmax())
    b, logits = -logit / slope, 4 * ROUNDING * max(1, abs(slope), abs(logit))
    steps, abilities = np.append(b, -np.diff(intercept) / slope), logits / abs(slope)
    implied = {  # by role: what it should be for each score, and within what
        "a": (slope, 2 * ROUNDING),
        "b": (b, abilities),
        "c": (guess, 2 * ROUNDING),
        "d": (logit, logits),
        "u": (1, ROUNDING),
        "easiness": (-b, abilities),
        "negated_intercept": (-logit, logits),
        "intercepts": (intercept, logits),
        "negated_intercepts": (-intercept, logits),
        "step_difficulties": (steps, abilities),
        "thresholds": (steps - b, abilities),
        "muraki_steps": (b - steps, abilities),
        "score_weights": (scores, ROUNDING),
        "score_slopes": (scores * slope, (len(scores) + 1) * ROUNDING),
    }
    for column, found in row.items():
        if column.role not in implied or column.score >= len(scores):
            continue
        values, within = implied[column.role]
        expected = np.broadcast_to(values, len(scores))[column.score]
        if abs(found - expected) <= within:
            continue
        if column.role in ("u", "score_weights", "score_slopes"):
            raise InputError(
                f"{quote(column.name)} is {found:g}, where a 3PL or partial credit item has "
                f"{expected:.4g}. No other model can be read, so calibrate the bank with those "
                "(the GPCM: one slope an item, and no upper asymptote)."
            )
        raise InputError(
            f"{quote(column.name)} is {found:g}, but the other columns make it {expected:.4g}. "
            "Correct it, or say in `bank_columns` what it holds, or list it under `ignore` there."
        )
