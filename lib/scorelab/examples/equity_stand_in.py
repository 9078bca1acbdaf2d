"""A simulated stand-in for the private data of Yoo, Manna, Monfils and Oh (2019).

Three forms have 100 Listening and 100 Reading items each, and the new form shares 20 items a
section with each reference form. Responses follow the two-parameter logistic model with the
same items in every subgroup, so the test is fair by construction. The seed draws the people; the
items never change.

The constants were fitted to the paper's descriptive tables alone: slopes and ability
distributions to Table 3, and the reporting scale to the reference forms in Table 1.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from scorelab.examples.equity_population import abilities, backgrounds, questionnaires
from scorelab.examples.simulation import respond
from scorelab.psychometrics.irt import Curves
from scorelab.responses import Form, Responses

SECTIONS = ("Listening", "Reading")


class Administration(NamedTuple):
    complete: int  # people who answered the whole questionnaire: the analysis sample
    everyone: int
    mean: tuple[float, float]  # of ability, by section
    sd: tuple[float, float]


class ItemSet(NamedTuple):
    """Items that appear together."""

    forms: tuple[str, ...]
    size: int
    slope: tuple[float, float]  # median, by section
    difficulty: tuple[float, float]  # mean, by section


ADMINISTRATIONS = {
    "2014": Administration(19_162, 32_633, mean=(0, 0), sd=(1, 1)),
    "2013A": Administration(19_160, 36_090, mean=(-0.13, -0.19), sd=(0.94, 0.89)),
    "2013B": Administration(19_231, 27_545, mean=(-0.15, -0.14), sd=(0.89, 0.95)),
}
REFERENCE_FORMS = ("2013A", "2013B")
ITEM_SETS = [
    ItemSet(("2014", "2013A"), 20, slope=(0.80, 0.97), difficulty=(-0.70, -0.30)),
    ItemSet(("2014", "2013B"), 20, slope=(0.86, 0.91), difficulty=(-0.70, -0.30)),
    ItemSet(("2014",), 60, slope=(0.85, 1.09), difficulty=(-0.70, -0.30)),
    ItemSet(("2013A",), 80, slope=(0.83, 0.92), difficulty=(-0.85, -0.35)),
    ItemSet(("2013B",), 80, slope=(0.87, 0.85), difficulty=(-0.75, -0.45)),
]
LOG_SLOPE_SD, DIFFICULTY_SD = 0.25, 0.9
# The reporting scale is 100 / (1 + exp(-steepness * (ability - middle))).
SCALES = {"Listening": (0.91, -0.93), "Reading": (0.92, -0.32)}


@cache
def item_bank() -> pd.DataFrame:
    """The true parameters: by item, its section, a, b and whether it is on each form."""
    rng = np.random.default_rng(2019)
    blocks = []
    for s, section in enumerate(SECTIONS):
        for block in ITEM_SETS:
            z = rng.standard_normal((2, block.size))
            z = (z - z.mean(axis=1, keepdims=True)) / z.std(axis=1, keepdims=True)
            columns = {
                "section": section,
                "a": block.slope[s] * np.exp(LOG_SLOPE_SD * z[0]),
                "b": block.difficulty[s] + DIFFICULTY_SD * z[1],
            }
            blocks.append(pd.DataFrame(columns | {f: f in block.forms for f in ADMINISTRATIONS}))
    bank = pd.concat(blocks, ignore_index=True)
    number = (bank.groupby("section").cumcount() + 1).map("{:03}".format)
    return bank.set_index((bank["section"].str[0] + number).rename("item"))


def scale_table() -> pd.DataFrame:
    """Each reference form's unrounded raw-to-scale table: form, section, raw and scale."""
    theta = np.linspace(-20, 20, 4001)
    tables = []
    for form in REFERENCE_FORMS:
        for section, (steepness, middle) in SCALES.items():
            expected = _curves(form, section).expected(theta)
            raw = np.arange(expected.shape[1] + 1)
            ability = np.interp(raw, expected.sum(axis=1), theta)
            scale = (100 * expit(steepness * (ability - middle))).round(4)
            tables.append(
                pd.DataFrame({"form": form, "section": section, "raw": raw, "scale": scale})
            )
    return pd.concat(tables, ignore_index=True)


def simulate(seed: int, guessing: float = 0.0) -> Responses:
    """The analysis samples that `write` gives for this seed, already collapsed and in memory.

    With `guessing`, every item has that floor. The test is still fair, but the 2PL does not fit.
    """
    forms = {
        form: _sample(form, sizes.complete, np.random.default_rng([seed, position]), guessing)
        for position, (form, sizes) in enumerate(ADMINISTRATIONS.items())
    }
    items = item_bank()[["section"]].assign(type=None, passage=None, max_score=1)
    return Responses(forms, items)


def write(folder: Path, seed: int) -> None:
    """Write one response file a form, with everyone who took it, items.csv and scale.csv."""
    study = simulate(seed)
    rng = np.random.default_rng([seed, len(ADMINISTRATIONS)])
    for form, sizes in ADMINISTRATIONS.items():
        kept, others = study.forms[form], _sample(form, sizes.everyone - sizes.complete, rng)
        answers = pd.concat(
            [
                questionnaires(kept.background, complete=True, rng=rng),
                questionnaires(others.background, complete=False, rng=rng),
            ]
        )
        scores = pd.concat([kept.scores, others.scores])
        order = rng.permutation(sizes.everyone)
        _write_form(folder / f"form_{form}.csv", answers.iloc[order], scores.iloc[order])
    study.items[["section", "max_score"]].to_csv(folder / "items.csv", lineterminator="\n")
    scale_table().to_csv(folder / "scale.csv", index=False, lineterminator="\n")


def _curves(form: str, section: str) -> Curves:
    bank = item_bank()
    items = bank[bank[form] & (bank["section"] == section)]
    return Curves.dichotomous(items["a"].to_numpy(), items["b"].to_numpy())


def _sample(form: str, n: int, rng: np.random.Generator, guessing: float = 0.0) -> Form:
    """n new people take the form."""
    background = backgrounds(form, n, rng)
    theta = abilities(background, rng) * ADMINISTRATIONS[form].sd + ADMINISTRATIONS[form].mean
    bank = item_bank()
    items = bank[bank[form]]
    curves = Curves.dichotomous(items["a"], items["b"], guessing)
    scores = respond(curves, theta, rng, skill=pd.Index(SECTIONS).get_indexer(items["section"]))
    return Form(pd.DataFrame(scores, columns=items.index, copy=False), background)


def _write_form(path: Path, answers: pd.DataFrame, scores: pd.DataFrame) -> None:
    """Write a CSV file. The one-digit scores are laid out as bytes, far faster than `to_csv`."""
    header, *people = answers.to_csv(index=False).encode().splitlines()
    cells = np.full((len(scores), 2 * scores.shape[1]), ord(","), dtype=np.uint8)
    cells[:, 1::2] = scores.to_numpy(dtype=np.uint8) + ord("0")
    lines = [b",".join([header, *map(str.encode, scores.columns)])]
    lines += [person + row.tobytes() for person, row in zip(people, cells, strict=True)]
    path.write_bytes(b"\n".join(lines) + b"\n")
