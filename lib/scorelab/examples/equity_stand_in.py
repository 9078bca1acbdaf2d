"""A simulated stand-in for the private data of Yoo, Manna, Monfils and Oh (2019).

Three forms have 100 Listening and 100 Reading items each, and the new form shares 20 items a
section with each reference form. Responses follow the two-parameter logistic model with the
same items in every subgroup, so the test is fair by construction. The seed draws the people; the
items never change.

The constants were fitted to the paper's descriptive tables alone: slopes and ability
distributions to Table 3, and the reporting scale to the reference forms in Table 1. Subgroup sizes
are those of its Table 2, and the questionnaire's options those of its Appendix A. How backgrounds
go together, how able each subgroup is and how often each option was chosen are invented.
"""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
from scipy.special import expit

from scorelab.data.examples import published
from scorelab.examples.simulation import respond
from scorelab.psychometrics.irt import Curves
from scorelab.responses import Form, Responses

SECTIONS, REFERENCE_FORMS = ("Listening", "Reading"), ("2013A", "2013B")
# By form: how many answered the whole questionnaire, and so are analysed, and how many did not.
PEOPLE = {"2014": (19_162, 13_471), "2013A": (19_160, 16_930), "2013B": (19_231, 8_314)}
MEANS = {"2014": (0, 0), "2013A": (-0.13, -0.19), "2013B": (-0.15, -0.14)}  # of ability, by section
SDS = {"2014": (1, 1), "2013A": (0.94, 0.89), "2013B": (0.89, 0.95)}
# Items that appear on the same forms: how many, and by section their median slope and mean b.
ITEM_SETS = {
    ("2014", "2013A"): (20, (0.80, 0.97), (-0.70, -0.30)),
    ("2014", "2013B"): (20, (0.86, 0.91), (-0.70, -0.30)),
    ("2014",): (60, (0.85, 1.09), (-0.70, -0.30)),
    ("2013A",): (80, (0.83, 0.92), (-0.85, -0.35)),
    ("2013B",): (80, (0.87, 0.85), (-0.75, -0.45)),
}
LOG_SLOPE_SD, DIFFICULTY_SD = 0.25, 0.9
# The reporting scale is 100 / (1 + exp(-steepness * (ability - middle))).
SCALES = {"Listening": (0.91, -0.93), "Reading": (0.92, -0.32)}

# Each group's advantage by section, in SD. Groups are in the order that CORRELATIONS refers to.
ADVANTAGE: dict[str, dict[str, tuple[float, float]]] = {
    "gender": {"Male": (0, 0), "Female": (0.25, 0.05)},
    "age": {"Younger than 22": (-0.15, -0.15), "22 to 41": (0, 0), "42 or older": (-0.15, 0.05)},
    "education": {"Other": (-0.2, -0.4), "Undergraduate": (0, 0), "Graduate": (0.05, 0.2)},
    "major": {
        "Sciences / health / engineering / architecture": (-0.25, -0.2),
        "Social studies / law / business": (0, 0),
        "Other / none": (-0.1, -0.2),
        "Liberal arts": (0.2, 0.1),
    },
    "years_of_study": {
        "Fewer than 6": (-0.25, -0.3),
        "At least 6 but fewer than 10": (0, 0),
        "10 or more": (0.35, 0.35),
    },
    "repeater": {"Never": (-0.35, -0.3), "Once or more": (0, 0)},
}
# How common each option of the questionnaire is, in the groups that are not options themselves.
OPTIONS: dict[str, dict[str, float]] = {
    "Younger than 22": {str(age): np.exp((age - 21) / 2) for age in range(15, 22)},
    "22 to 41": {str(age): np.exp((22 - age) / 14) for age in range(22, 42)},
    "42 or older": {str(age): np.exp((42 - age) / 8) for age in range(42, 71)},
    "Other": {
        "Elementary school (primary school)": 1,
        "General secondary school (junior high school)": 3,
        "Secondary school for university entrance (high school)": 30,
        "Vocational/technical high school": 10,
        "Vocational/technical school after high school": 26,
        "Community/junior college (for associate degree)": 25,
        "Language institution": 5,
    },
    "Undergraduate": {"Undergraduate college or university (for bachelor's degree)": 1},
    "Graduate": {"Graduate or professional school (for master's or doctoral degree)": 1},
    "Sciences / health / engineering / architecture": {
        "Sciences": 3,
        "Health": 1,
        "Engineering/architecture": 6,
    },
    "Social studies / law / business": {"Social studies/law": 1, "Business": 1},
    "Fewer than 6": {
        "Less than or equal to 4 years": 2,
        "More than 4 years but less than or equal to 6 years": 3,
    },
    "At least 6 but fewer than 10": {"More than 6 years but less than or equal to 10 years": 1},
    "10 or more": {"More than 10 years": 1},
    "Once or more": {"Once": 2, "Twice": 2, "Three times or more": 6},
}
# Between the normal variables that are cut into groups, in the order of ADVANTAGE.
CORRELATIONS = [
    [1.0, -0.1, -0.2, 0.4, 0.1, 0.0],
    [-0.1, 1.0, 0.3, 0.0, 0.3, 0.3],
    [-0.2, 0.3, 1.0, -0.3, 0.2, 0.1],
    [0.4, 0.0, -0.3, 1.0, 0.1, 0.0],
    [0.1, 0.3, 0.2, 0.1, 1.0, 0.2],
    [0.0, 0.3, 0.1, 0.0, 0.2, 1.0],
]
SECTION_CORRELATION = 0.85  # of listening and reading ability, among people of one background
SKIP_RATE = 0.3  # of each other question, among people who skip at least one


@cache
def item_bank() -> pd.DataFrame:
    """The true parameters: by item, its section, a, b and whether it is on each form."""
    rng = np.random.default_rng(2019)
    blocks = []
    for s, section in enumerate(SECTIONS):
        for forms, (size, slope, difficulty) in ITEM_SETS.items():
            z = rng.standard_normal((2, size))
            z = (z - z.mean(axis=1, keepdims=True)) / z.std(axis=1, keepdims=True)
            a, b = slope[s] * np.exp(LOG_SLOPE_SD * z[0]), difficulty[s] + DIFFICULTY_SD * z[1]
            on_forms = {form: form in forms for form in PEOPLE}
            blocks.append(pd.DataFrame({"section": section, "a": a, "b": b} | on_forms))
    bank = pd.concat(blocks, ignore_index=True)
    number = (bank.groupby("section").cumcount() + 1).map("{:03}".format)
    return bank.set_index((bank["section"].str[0] + number).rename("item"))


def scale_table() -> pd.DataFrame:
    """Each reference form's unrounded raw-to-scale table: form, section, raw and scale."""
    theta, tables = np.linspace(-20, 20, 4001), []
    for form in REFERENCE_FORMS:
        for section, items in item_bank()[item_bank()[form]].groupby("section"):
            expected = Curves.dichotomous(items["a"], items["b"]).expected(theta).sum(axis=1)
            raw, (steepness, middle) = np.arange(len(items) + 1), SCALES[section]
            scale = 100 * expit(steepness * (np.interp(raw, expected, theta) - middle))
            columns = {"form": form, "section": section, "raw": raw, "scale": scale}
            tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True).round(4)


def simulate(seed: int, guessing: float = 0.0) -> Responses:
    """The analysis samples that `write` gives for this seed, already collapsed and in memory.

    With `guessing`, every item has that floor. The test is still fair, but the 2PL does not fit.
    """
    forms = {
        form: _sample(form, complete, np.random.default_rng([seed, position]), guessing)
        for position, (form, (complete, _)) in enumerate(PEOPLE.items())
    }
    items = item_bank()[["section"]].assign(type=None, passage=None, max_score=1)
    return Responses(forms, items)


def write(folder: Path, seed: int) -> None:
    """Write one response file a form, with everyone who took it, items.csv and scale.csv."""
    study = simulate(seed)
    rng = np.random.default_rng([seed, len(PEOPLE)])
    for form, (_, incomplete) in PEOPLE.items():
        kept, others = study.forms[form], _sample(form, incomplete, rng)
        rows = pd.concat([_file_rows(kept, False, rng), _file_rows(others, True, rng)])
        table = pa.Table.from_pandas(rows.iloc[rng.permutation(len(rows))], preserve_index=False)
        csv.write_csv(table, folder / f"form_{form}.csv", csv.WriteOptions(quoting_style="none"))
    study.items[["section", "max_score"]].to_csv(folder / "items.csv", lineterminator="\n")
    scale_table().to_csv(folder / "scale.csv", index=False, lineterminator="\n")


def _sample(form: str, n: int, rng: np.random.Generator, guessing: float = 0.0) -> Form:
    """n new people take the form. Their groups have its published proportions."""
    percent = published("equity_table2").set_index(["form", "variable", "group"])["percent"]
    latent = rng.multivariate_normal(np.zeros(len(ADVANTAGE)), CORRELATIONS, n, method="cholesky")
    background, advantage = pd.DataFrame(), np.zeros((n, len(SECTIONS)))
    for values, (variable, groups) in zip(latent.T, ADVANTAGE.items(), strict=True):
        edges = np.cumsum([percent[form, variable, group] for group in groups])
        codes = np.searchsorted(np.quantile(values, edges[:-1] / edges[-1]), values)
        background[variable] = pd.Categorical.from_codes(codes, list(groups))
        advantage += np.array(list(groups.values()))[codes]
    together = [[1, SECTION_CORRELATION], [SECTION_CORRELATION, 1]]
    own = rng.multivariate_normal([0, 0], together, n, method="cholesky")
    standard = advantage - advantage.mean(axis=0) + own * np.sqrt(1 - advantage.var(axis=0))
    items = item_bank()[item_bank()[form]]
    curves = Curves.dichotomous(items["a"], items["b"], guessing)
    skill = pd.Index(SECTIONS).get_indexer(items["section"])
    scores = respond(curves, standard * SDS[form] + MEANS[form], rng, skill=skill)
    return Form(pd.DataFrame(scores, columns=items.index, copy=False), background)


def _file_rows(people: Form, skipping: bool, rng: np.random.Generator) -> pd.DataFrame:
    """The options that people chose, and their scores. If `skipping`, each skips a question."""
    answers = np.empty(people.background.shape, dtype=object)
    for column, (_, labels) in enumerate(people.background.items()):
        for label in labels.cat.categories:
            members, odds = labels == label, pd.Series(OPTIONS.get(label, {label: 1}))
            answers[members, column] = rng.choice(odds.index, members.sum(), p=odds / odds.sum())
    if skipping:
        answers[rng.random(answers.shape) < SKIP_RATE] = None
        answers[np.arange(len(answers)), rng.integers(len(ADVANTAGE), size=len(answers))] = None
    return pd.DataFrame(answers, columns=list(ADVANTAGE)).join(people.scores.astype(np.int8))
