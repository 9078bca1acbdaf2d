"""A simulated stand-in with the design of Reckase and Xu (2015), whose data are private.

The item types, the sizes and overlaps of the four large forms, and their language groups follow
the paper's Tables 1 to 4. The five skills, the scoring and the group differences are invented.
Only the order of the groups' levels follows a finding, its Table 10.

It has 36,938 people, 954 items and 164 forms. The skills correlate .68 to .79 within groups. Groups
differ equally on every skill, except that Urdu speakers gain 0.3 SD in reading.
"""

from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from scorelab.data.examples import published
from scorelab.examples.simulation import partial_credit, respond
from scorelab.psychometrics.irt import Curves

ITEMS, FORMS, POOL = 954, 164, "100 items"
POPULAR_SHARE = 0.19  # of the small forms that hold any one of the 100 most used items

# Each skill's loading on overall proficiency: two skills correlate by the product of theirs.
SKILLS = {
    "pronunciation": 0.80,
    "free speech": 0.85,
    "writing": 0.88,
    "reading": 0.88,
    "listening": 0.90,
}

# In the order of Table 1: true skill, top score, and how many of the 100 most used items.
TYPES = [
    *[("pronunciation", 5, 12), ("pronunciation", 3, 14), ("free speech", 5, 12)],
    *[("free speech", 5, 6), ("listening", 1, 12), ("writing", 4, 5), ("writing", 5, 5)],
    *[("reading", 1, 0), ("reading", 2, 0), ("reading", 3, 0), ("reading", 3, 10)],
    *[("reading", 4, 10), ("writing", 4, 4), ("listening", 2, 0), ("listening", 4, 0)],
    *[("listening", 1, 0), ("listening", 1, 0), ("listening", 1, 0), ("listening", 3, 0)],
    ("listening", 5, 10),
]

# Each group's mean on every skill, in within-group SDs, and one planted bend on top of that.
LEVELS = {"ENG": 0.4, "URD": 0.0, "CMN": -0.2, "JPN": -0.2, "KOR": -0.2, "YUE": -0.2, "Other": -0.1}
BEND = ("URD", "reading", 0.3)


def write(folder: Path, seed: int) -> None:
    """Write responses.parquet, with one row a response, and items.csv."""
    rng = np.random.default_rng([seed, 2015])
    blueprint = _blueprint()
    bank = _bank(blueprint, rng)
    forms = _forms(blueprint, bank, rng)
    curves = _curves(bank["max_score"].to_numpy(), rng)
    people, abilities = _people(list(forms), rng)
    skill = pd.Index(SKILLS).get_indexer(bank["skill"])
    parts = []
    for form, rows in people.groupby("form", observed=True).indices.items():
        own = forms[form][np.argsort(skill[forms[form]], kind="stable")]
        scores = respond(curves.take(own), abilities[rows], rng, skill=skill[own])
        cells = [rows.repeat(len(own)), np.tile(own, len(rows)), scores.ravel()]
        parts.append(np.array(cells, dtype=np.int32))
    person, item, score = np.hstack(parts)
    responses = people.iloc[person].reset_index(names="id")
    responses["item"] = pd.Categorical.from_codes(item, bank["item"])
    responses["resp"] = score.astype(np.int8)
    responses.to_parquet(folder / "responses.parquet", index=False)
    items = bank[["item", "section", "type", "max_score"]]
    items.to_csv(folder / "items.csv", index=False, lineterminator="\n")


def true_skills(items: pd.DataFrame) -> pd.Series:
    """The skill that each item really measures, given its type."""
    return items["type"].map(_blueprint().set_index("type")["skill"])


def _blueprint() -> pd.DataFrame:
    """Table 1, with the section added to the names of types that occur in two."""
    table = published("subscores_table1")
    repeated = table["type"].duplicated(keep=False)
    table["type"] = table["type"].mask(repeated, table["section"] + ": " + table["type"])
    return table.join(pd.DataFrame(TYPES, columns=["skill", "max_score", "popular"]))


def _bank(blueprint: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """954 items in a random order, each type in proportion to its share of a form."""
    ends = np.round(blueprint["items"].cumsum() / blueprint["items"].sum() * ITEMS).astype(int)
    bank = blueprint.loc[blueprint.index.repeat(np.diff(ends, prepend=0))].reset_index(names="kind")
    bank["popular"] = bank.groupby("kind").cumcount() < bank["popular"]
    bank = bank.iloc[rng.permutation(ITEMS)].reset_index(drop=True)
    return bank.assign(item=[f"i{number + 1:03}" for number in range(ITEMS)])


def _forms(
    blueprint: pd.DataFrame, bank: pd.DataFrame, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Each form's items. The least used item that fits a slot gets it."""
    kind, popular, uses = bank["kind"].to_numpy(), bank["popular"].to_numpy(), np.zeros(ITEMS)
    full, stock = blueprint["items"].to_numpy(), blueprint["popular"].to_numpy()

    def slots(length: int) -> np.ndarray:
        return full - rng.multivariate_hypergeometric(full - 1, full.sum() - length)

    def take(counts: np.ndarray, among: np.ndarray) -> list[int]:
        queue = np.flatnonzero(among)
        queue = queue[np.argsort(uses[queue] + 2 * rng.random(len(queue)))]
        chosen = [i for k, count in enumerate(counts) for i in queue[kind[queue] == k][:count]]
        uses[chosen] += 1
        return chosen

    lengths = published("subscores_table2").set_index("data_set")["items"].drop(POOL)
    common = published("subscores_table3").set_index("data_set")
    free = {form: slots(length) for form, length in lengths.items()}
    forms: dict[str, list[int]] = {form: [] for form in free}
    for form in free:
        left = np.bincount(kind[popular & (uses == 0)], minlength=len(full))
        room = np.minimum(np.minimum(free[form], left), stock // 4 + 1)
        counts = rng.multivariate_hypergeometric(room, int(common.loc[form, POOL]))
        forms[form] += take(counts, popular & (uses == 0))
        free[form] -= counts
    for first, second in combinations(free, 2):
        room = np.minimum(free[first], free[second])
        counts = rng.multivariate_hypergeometric(room, int(common.loc[second, first]))
        shared = take(counts, ~popular & (uses == 0))
        for form in (first, second):
            forms[form] += shared
            free[form] -= counts
    for form in free:
        forms[form] += take(free[form], ~popular & (uses == 0))
    for number in range(len(forms), FORMS):
        counts = slots(rng.integers(lengths.min(), lengths.max() + 1))
        known = rng.binomial(counts, np.minimum(POPULAR_SHARE * stock / counts, 0.9))
        forms[f"F{number + 1}"] = take(known, popular) + take(counts - known, ~popular)
    return {form: np.sort(items) for form, items in forms.items()}


def _curves(top: np.ndarray, rng: np.random.Generator) -> Curves:
    """Partial credit items. Slopes for a point fall with the top score, from a median of 1.3."""
    slope = 1.3 / np.sqrt(top) * rng.lognormal(0, 0.25, ITEMS)
    step = np.arange(1, top.max() + 1)
    thresholds = rng.normal(0, 0.8, (ITEMS, 1)) + 0.6 * (step - (top[:, None] + 1) / 2)
    return partial_credit(slope, np.where(step <= top[:, None], thresholds, np.inf))


def _people(forms: list[str], rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """Everyone's form and language, and their skills. Small forms have the mix of Table 4."""
    sizes = published("subscores_table2").set_index("data_set")["n"]
    large = published("subscores_table4").set_index("form")
    large = large.assign(Other=sizes - large["three_groups"])[list(LEVELS)].astype(int).to_numpy()
    weights = np.outer(rng.uniform(0.6, 1.4, len(forms) - len(large)), large.sum(axis=0))
    small = rng.multinomial(sizes[POOL] - large.sum(), weights.ravel() / weights.sum())
    cell = np.arange(len(forms) * len(LEVELS)).repeat(np.concatenate([large.ravel(), small]))
    form, language = np.divmod(cell, len(LEVELS))
    people = pd.DataFrame({"form": pd.Categorical.from_codes(form, forms)})
    people["first_language"] = pd.Categorical.from_codes(language, list(LEVELS))
    level, overall = np.array(list(LEVELS.values()))[language], rng.normal(size=len(people))
    skills = {s: rng.normal(level + g * overall, np.sqrt(1 - g**2)) for s, g in SKILLS.items()}
    group, skill, size = BEND
    skills[skill] += size * (language == list(LEVELS).index(group))
    return people, np.column_stack(list(skills.values()))
