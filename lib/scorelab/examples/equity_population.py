"""The people of the score equity stand-in: their backgrounds, abilities and questionnaires.

Subgroup sizes are those of Table 2 in Yoo, Manna, Monfils and Oh (2019), and the questionnaire's
options those of its Appendix A. The paper does not say how backgrounds go together, how able
each subgroup is or how often each original option was chosen: those figures are invented.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from scorelab.data.examples import published


class Group(NamedTuple):
    """A subgroup: its advantage in each section, in SD, and how common each answer in it is."""

    listening: float
    reading: float
    answers: dict[str, float]


def _ages(first: int, last: int, peak: int, spread: int) -> dict[str, float]:
    return {str(age): np.exp(-abs(age - peak) / spread) for age in range(first, last + 1)}


# Each variable's groups are in the order that CORRELATIONS refers to.
GROUPS = {
    "gender": {
        "Male": Group(0, 0, {"Male": 1}),
        "Female": Group(0.25, 0.05, {"Female": 1}),
    },
    "age": {
        "Younger than 22": Group(-0.15, -0.15, _ages(15, 21, peak=21, spread=2)),
        "22 to 41": Group(0, 0, _ages(22, 41, peak=22, spread=14)),
        "42 or older": Group(-0.15, 0.05, _ages(42, 70, peak=42, spread=8)),
    },
    "education": {
        "Other": Group(
            -0.2,
            -0.4,
            {
                "Elementary school (primary school)": 1,
                "General secondary school (junior high school)": 3,
                "Secondary school for university entrance (high school)": 30,
                "Vocational/technical high school": 10,
                "Vocational/technical school after high school": 26,
                "Community/junior college (for associate degree)": 25,
                "Language institution": 5,
            },
        ),
        "Undergraduate": Group(
            0, 0, {"Undergraduate college or university (for bachelor's degree)": 1}
        ),
        "Graduate": Group(
            0.05, 0.2, {"Graduate or professional school (for master's or doctoral degree)": 1}
        ),
    },
    "major": {
        "Sciences / health / engineering / architecture": Group(
            -0.25, -0.2, {"Sciences": 3, "Health": 1, "Engineering/architecture": 6}
        ),
        "Social studies / law / business": Group(0, 0, {"Social studies/law": 1, "Business": 1}),
        "Other / none": Group(-0.1, -0.2, {"Other / none": 1}),
        "Liberal arts": Group(0.2, 0.1, {"Liberal arts": 1}),
    },
    "years_of_study": {
        "Fewer than 6": Group(
            -0.25,
            -0.3,
            {
                "Less than or equal to 4 years": 2,
                "More than 4 years but less than or equal to 6 years": 3,
            },
        ),
        "At least 6 but fewer than 10": Group(
            0, 0, {"More than 6 years but less than or equal to 10 years": 1}
        ),
        "10 or more": Group(0.35, 0.35, {"More than 10 years": 1}),
    },
    "repeater": {
        "Never": Group(-0.35, -0.3, {"Never": 1}),
        "Once or more": Group(0, 0, {"Once": 2, "Twice": 2, "Three times or more": 6}),
    },
}

# Between the normal variables that are cut into groups, in the order of GROUPS.
CORRELATIONS = np.array(
    [
        [1.0, -0.1, -0.2, 0.4, 0.1, 0.0],
        [-0.1, 1.0, 0.3, 0.0, 0.3, 0.3],
        [-0.2, 0.3, 1.0, -0.3, 0.2, 0.1],
        [0.4, 0.0, -0.3, 1.0, 0.1, 0.0],
        [0.1, 0.3, 0.2, 0.1, 1.0, 0.2],
        [0.0, 0.3, 0.1, 0.0, 0.2, 1.0],
    ]
)
SECTION_CORRELATION = 0.85  # of listening and reading ability, among people of one background
SKIP_RATE = 0.3  # of each other question, among people who skip at least one


@cache
def _percentages() -> pd.Series:
    table = published("equity_table2")
    return table.set_index(["form", "variable", "group"])["percent"]


def backgrounds(form: str, n: int, rng: np.random.Generator) -> pd.DataFrame:
    """The groups of n people, in this form's published proportions."""
    latent = rng.multivariate_normal(np.zeros(len(GROUPS)), CORRELATIONS, n, method="cholesky")
    columns = {}
    for values, (variable, groups) in zip(latent.T, GROUPS.items(), strict=True):
        edges = np.cumsum([_percentages()[form, variable, group] for group in groups])
        codes = np.searchsorted(np.quantile(values, edges[:-1] / edges[-1]), values)
        columns[variable] = pd.Categorical.from_codes(codes, list(groups))
    return pd.DataFrame(columns)


def abilities(background: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
    """People by (listening, reading), each with mean 0 and variance 1 in the population."""
    advantage = np.zeros((len(background), 2))
    for variable, groups in GROUPS.items():
        by_group = np.array([(group.listening, group.reading) for group in groups.values()])
        advantage += by_group[background[variable].cat.codes.to_numpy()]
    together = [[1, SECTION_CORRELATION], [SECTION_CORRELATION, 1]]
    own = rng.multivariate_normal([0, 0], together, len(background), method="cholesky")
    return advantage - advantage.mean(axis=0) + own * np.sqrt(1 - advantage.var(axis=0))


def questionnaires(
    background: pd.DataFrame, complete: bool, rng: np.random.Generator
) -> pd.DataFrame:
    """The original options that people chose. If not `complete`, everyone skips a question."""
    answers = np.empty(background.shape, dtype=object)
    for column, (variable, groups) in enumerate(GROUPS.items()):
        for label, group in groups.items():
            members = (background[variable] == label).to_numpy()
            odds = np.array(list(group.answers.values()))
            chosen = rng.choice(list(group.answers), members.sum(), p=odds / odds.sum())
            answers[members, column] = chosen
    if not complete:
        answers[rng.random(answers.shape) < SKIP_RATE] = None
        answers[np.arange(len(answers)), rng.integers(len(GROUPS), size=len(answers))] = None
    return pd.DataFrame(answers, columns=list(GROUPS))
