"""Rated tasks in simulation: the figures in raters.md.

    python tests/validation/raters.py [PART ...] [--studies N] [--seed N]

Every study is written as a file with a row for each rating, and read as a user's would be.
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from scorelab import data, equity, subscores
from scorelab.equity.analysis.conversions import convert
from scorelab.equity.analysis.marking import subgroup_marking
from scorelab.examples.simulation import CRITERIA, allocate, partial_credit, rate, respond
from scorelab.psychometrics.raters import compare_raters

KEYS = {"id_column": "person", "task_column": "task", "rater_column": "rater"}
FORMS = {"form_column": "form", "new_form": "new", "reference_forms": ["old"]}
TOP = 5


@dataclass(frozen=True)
class Test:
    """Two forms of `tasks` rated tasks, the first of them common, and `objective` anchors."""

    people: int = 2000
    tasks: int = 2
    raters: int = 20
    twice: float = 0.2
    by_person: bool = False
    halo: float = 0.0
    erratic: bool = False  # a quarter of the raters have three times the whim
    objective: int = 0
    harsher: float = 0.0  # the new form's raters, in logits
    weaker: float = 0.0  # the new form's people
    rescored: int = 0
    stay: int = 0  # raters who mark both forms, unchanged
    harsh_for_group: float = 0.0  # the new form's raters of a fifth of the people
    own_raters: bool = False  # that group has its own first raters, harsh or not
    unfair: float = 0.0  # the new form's last task is this much harder for that group
    spread: float = 1.0  # how widely the new form's raters use the scale
    rescore_weakest: bool = False  # and not a random sample
    second_if_low: bool = False  # the scripts marked twice are those with the lowest first marks


def sized(cases, studies, main):
    """Each condition with its number of studies: all for the `main` first ones, else a third."""
    return [(*case, studies if k < main else studies // 3) for k, case in enumerate(cases)]


def marked(test, plan, quality, severity, rng):
    whim = np.where(test.erratic & (plan["rater"] % 4 == 0), 0.9, 0.3)
    return rate(plan, quality, severity, rng, halo=test.halo, whim=whim, top=TOP)


def sitting(test, form, ability, severity, rng):
    """One form's ratings, and the quality of its scripts."""
    n, new = len(ability), form == "new"
    group = np.arange(n) % 5 == 0
    quality = ability[:, None] + rng.normal(0, 0.4, (n, test.tasks))
    quality[:, 1:] -= 0.3 * new
    quality[:, -1] -= test.unfair * group * new
    twice = 1 if test.second_if_low else test.twice
    plan = allocate(n, test.tasks, test.raters, rng, twice=twice, by_person=test.by_person)
    if new and (test.own_raters or test.harsh_for_group):
        first, few = ~plan.duplicated(["person", "task"]), test.raters // 5
        own = np.where(group[plan["person"]], plan["rater"] % few, few + plan["rater"] % (4 * few))
        plan = plan.assign(rater=plan["rater"].mask(first, own)).drop_duplicates()
    plan["rater"] += new * (plan["rater"] >= test.stay) * test.raters
    rows = marked(test, plan, quality * test.spread**new, severity, rng)
    firsts = rows.drop_duplicates(["person", "task"]).set_index(["task", "person"])
    firsts = firsts[list(CRITERIA)].sum(axis=1)
    if test.second_if_low:
        low = firsts.rank(method="first", pct=True) <= test.twice
        low = rows.join(low.rename("low"), on=["task", "person"])["low"]
        rows = rows[low | ~rows.duplicated(["person", "task"])]
    if not new and test.rescored:
        order = firsts[0].sort_values().index if test.rescore_weakest else rng.permutation(n)
        again = pd.DataFrame({"person": order[: test.rescored], "task": 0})
        again["rater"] = test.raters + rng.integers(test.raters, size=test.rescored)
        rows = pd.concat([rows, marked(test, again, quality * test.spread, severity, rng)])
    if test.objective:
        curves = partial_credit(
            np.full(test.objective, 1.3), np.linspace(-1, 1, test.objective)[:, None]
        )
        answers = pd.DataFrame(respond(curves, ability, rng)).add_prefix("Q")
        rows = rows.join(answers, on="person")
    return rows.assign(
        form=form,
        task=np.where(rows["task"] == 0, "common", form + rows["task"].astype(str)),
        group=np.where(group[rows["person"]], "few", "many"),
    )


def severities(test, rng):
    severity = rng.normal(0, 0.3, 2 * test.raters)
    severity[test.raters :] += test.harsher
    few = test.raters // 5
    if test.own_raters or test.harsh_for_group:  # exactly as harsh as planted
        for own in slice(test.raters, test.raters + few), slice(test.raters + few, None):
            severity[own] -= severity[own].mean()
        severity[test.raters : test.raters + few] += test.harsh_for_group
    else:
        for own, mean in (slice(test.raters), 0), (slice(test.raters, None), test.harsher):
            severity[own] += mean - severity[own].mean()
    return severity


def study(test, severity, rng, **keys):
    rows = pd.concat(
        sitting(test, form, rng.normal(mean, 1, test.people), severity, rng)
        for form, mean in (("old", 0), ("new", -test.weaker))
    )
    names = [*CRITERIA, *(f"Q{j}" for j in range(test.objective))]
    items = pd.DataFrame({"item": names, "max_score": [TOP] * 4 + [1] * test.objective})
    keys |= KEYS | FORMS | {"responses": rows, "items": items}
    settings = data.settings_from("score_equity", keys)
    return equity.plan(data.read_responses(settings), settings)


def true_link(test, severity, rng, people=60_000):
    """The new form's raw scores and their equivalents, when the same people take both forms."""
    ability, raw = rng.normal(-test.weaker, 1, people), {}
    for form in "new", "old":
        rows = sitting(replace(test, rescored=0), form, ability, severity, rng)
        scripts = rows.groupby(["person", "task"])[list(CRITERIA)].mean()
        answers = rows.filter(like="Q").groupby(rows["person"]).first().sum(axis=1)
        raw[form] = np.sort(scripts.sum(axis=1).groupby("person").sum() + answers)
    return pd.Series(raw["old"]).groupby(raw["new"]).agg(["mean", "size"])


def coverage(studies, rng):
    """How often a severity's 95% interval holds the truth."""
    usual = Test(people=1000)
    cases = {
        "20 raters, 1,000 people, a fifth marked twice": usual,
        "About 15 scripts a rater": replace(usual, people=125),
        "One rater a person, with a halo": replace(usual, tasks=4, by_person=True, halo=0.45),
        "No second marking": replace(usual, twice=0),
        "All marked twice": replace(usual, twice=1),
        "One task": replace(usual, tasks=1),
        "A quarter of the raters erratic": replace(usual, erratic=True),
        "Only the lowest fifth marked twice": replace(usual, second_if_low=True),
        "The same, with one task": replace(usual, second_if_low=True, tasks=1),
    }
    for name, test, count in sized(cases.items(), studies, 1):
        severity, grid = rng.normal(0, 0.3, test.raters), np.linspace(-1.5, 1.5, 7)
        truth = []
        for whim in 0.3, 0.9:  # a severity in points: what the rater would give everybody
            plan = allocate(40_000, 1, 1, rng, twice=0)
            quality = rng.normal(0, np.hypot(1, 0.4), (40_000, 1))
            means = [
                rate(
                    plan,
                    quality,
                    np.array([each]),
                    np.random.default_rng(1),
                    halo=test.halo,
                    whim=whim,
                )[list(CRITERIA)]
                .sum(axis=1)
                .mean()
                for each in grid
            ]
            truth.append(-np.interp(severity, grid, means))
        truth = pd.Series(np.where(test.erratic & (np.arange(test.raters) % 4 == 0), *truth[::-1]))
        held = []
        for _ in range(count):
            rows = sitting(test, "old", rng.normal(size=test.people), severity, rng)
            keys = KEYS | {"responses": rows, "items": list(CRITERIA)}
            responses = data.read_responses(data.settings_from("subscore_structure", keys))
            table = compare_raters(responses).table.dropna(subset="severity")
            true = truth[table["rater"].astype(int)].to_numpy()
            held += [*((table["severity"] - true + true.mean()).abs() < 1.96 * table["se"])]
        yield {"Condition": name, "Studies": count, "Covers": f"{np.mean(held):.1%}"}


def harsher(studies, rng):
    """The score table's error over the new form's people, when its raters are harsher."""
    rescored, objective = Test(rescored=200), Test(objective=8)
    evidence = {"200 rescored": rescored, "8 objective anchors": objective}
    cases = [(name, replace(t, harsher=by)) for name, t in evidence.items() for by in (0.3, 0.5)]
    cases += [*evidence.items(), *(("Neither", Test(harsher=by)) for by in (0, 0.5))]
    harsh = replace(rescored, harsher=0.5)
    cases += [
        ("200 rescored; a cohort 0.4 SD weaker", replace(harsh, weaker=0.4)),
        ("200 rescored of 400 people", replace(harsh, people=400)),
        (
            "200 rescored; four tasks, one rater a person",
            replace(harsh, tasks=4, by_person=True, halo=0.45),
        ),
        ("200 rescored", replace(harsh, harsher=-0.5)),
        ("50 rescored", replace(harsh, rescored=50)),
        ("Half of the raters stay", Test(harsher=0.5, stay=10)),
        (
            "8 objective anchors; a cohort 0.4 SD weaker",
            replace(objective, harsher=0.5, weaker=0.4),
        ),
        ("Both", replace(harsh, objective=8)),
        ("200 rescored; the new raters use .7 of the scale", replace(rescored, spread=0.7)),
        ("The 200 lowest marks rescored", replace(rescored, rescore_weakest=True)),
        ("The 200 lowest marks rescored", replace(harsh, rescore_weakest=True)),
    ]
    for name, test, count in sized(cases, studies, 4):
        severity = severities(test, rng)
        truth = true_link(test, severity, rng)
        share = truth["size"].to_numpy() / truth["size"].sum()
        errors, held = [], []
        for _ in range(count):
            design = study(test, severity, rng)
            if design.equated:
                table = equity.score_table(equity.sampling_errors(convert(design))).set_index("raw")
                errors.append((table["scale"][truth.index] - truth["mean"]).to_numpy())
                held.append(share @ (np.abs(errors[-1]) < 1.96 * table["se"][truth.index]))
        errors = np.reshape(errors, (-1, len(share)))
        means = errors @ share
        yield {
            "Evidence": name,
            "Harsher by": test.harsher,
            "Tables": len(errors),
            "Bias": f"{means.mean():.2f} ± {means.std() / len(means) ** 0.5:.2f}",
            "Mean absolute bias": f"{share @ np.abs(errors.mean(axis=0)):.2f}",
            "RMSE": f"{np.sqrt(np.mean(errors**2 @ share)):.2f}",
            "Covers": f"{np.mean(held):.0%}",
        }


def diagnosis(studies, rng):
    """How often the raters are named for the subgroup."""
    cases = {
        "Fair; its raters .3 logits harsher": Test(harsh_for_group=0.3),
        "A task .5 logits unfair; raters at random": Test(unfair=0.5),
        "A task .5 logits unfair; its own raters, not harsh": Test(unfair=0.5, own_raters=True),
        "Fair; its raters .5 logits harsher": Test(harsh_for_group=0.5),
        "The same, with 500 people a form": Test(harsh_for_group=0.5, people=500),
        "The same, one rater a person, halo": Test(harsh_for_group=0.5, by_person=True, halo=0.45),
        "The same, no second marking": Test(harsh_for_group=0.5, twice=0),
        "Fair; raters at random": Test(),
    }
    for name, test, count in sized(cases.items(), studies, 3):
        named, unknown, points = [], [], []
        for _ in range(count):
            table = subgroup_marking(study(test, severities(test, rng), rng, groups=["group"]))
            named.append(table.query("group == 'few'")["named"].any())
            points.append(table.query("group == 'few' and form == 'new'")["points"].item())
            unknown.append(table["points"].isna().any())
        yield {
            "Condition": name,
            "Studies": count,
            "Points": f"{np.mean(points):.2f}",
            "Named": f"{np.mean(named):.0%}",
            "Cannot tell": f"{np.mean(unknown):.0%}",
        }


def three_sections(rng, people=2000, correlation=1.0, halo=0.45, criteria=1, raters=20, **plan):
    """Sections of four tasks. Unless `plan` says otherwise, one rater marks a person's section."""
    names, parts = list(CRITERIA[:criteria]), []
    skills = correlation**0.5 * rng.normal(size=(people, 1))
    skills = skills + (1 - correlation) ** 0.5 * rng.normal(size=(people, 3))
    by_script = plan.pop("by_script", 0)
    for section, skill in zip("ABC", skills.T, strict=True):
        own = allocate(people, 4, raters, rng, **{"by_person": True} | plan)
        second = own.sample(frac=by_script, random_state=rng)
        second["rater"] = (second["rater"] + rng.integers(1, raters, len(second))) % raters
        quality = skill[:, None] + rng.normal(0, 0.3, (people, 4))
        severity = rng.normal(0, 0.3, raters)
        rows = rate(pd.concat([own, second]), quality, severity, rng, criteria=names, halo=halo)
        parts.append(rows.assign(task=section + rows["task"].astype(str)))
    rows = pd.concat(parts).assign(group=lambda rows: rows["person"] % 12)
    items = pd.DataFrame({"item": [*names, *rows["task"].unique()], "max_score": TOP})
    keys = {"responses": rows, "items": items.assign(section=items["item"].str[0])}
    return data.settings_from("subscore_structure", KEYS | keys | {"groups": ["group"]})


def advice_on(settings):
    """The advice on the declared parts and on any clusters found, as the notebook gives it."""
    pool = subscores.choose_data_sets(subscores.read(settings)).pool
    folds, correlations = subscores.fold_sums(pool), subscores.correlation_matrix(pool)
    confirmation = subscores.confirm(folds)
    factors = subscores.factor_analysis(
        correlations, subscores.parallel_analysis(pool), confirmation
    )
    found = subscores.find_clusters(subscores.grow_tree(factors), folds, confirmation)
    stability = subscores.bootstrap_stability(folds, found)
    return subscores.advise(folds, subscores.fit_splits(found), stability)


def halo(studies, rng):
    """How often any subscore is recommended."""
    cases = {
        "One trait; a fifth of the people marked twice": {},
        "One trait; a fifth of the scripts, at random": {"twice": 0, "by_script": 0.2},
        "One trait; four criteria a task": {"criteria": 4},
        "One trait; 500 people": {"people": 500},
        "One trait; halo of .8": {"halo": 0.8},
        "One trait; 3% marked twice": {"twice": 0.03},
        "One trait; nobody marked twice": {"twice": 0},
        "Skills that correlate .7": {"correlation": 0.7},
        "Skills that correlate .7; four criteria": {"correlation": 0.7, "criteria": 4},
    }
    for name, how, count in sized(cases.items(), studies, 2):
        advice = [advice_on(three_sections(rng, **how)) for _ in range(count)]
        warned = [each.splits[each.featured].halo.isna().any(axis=None) for each in advice]
        yield {
            "Condition": name,
            "Studies": count,
            "Recommended": f"{np.mean([each.source is not None for each in advice]):.0%}",
            "Said not to be known": f"{np.mean(warned):.0%}",
        }


PARTS = {part.__name__: part for part in (coverage, harsher, diagnosis, halo)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; default: all")
    parser.add_argument("--studies", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    chosen = parser.parse_args()
    for part in chosen.parts or PARTS:
        rows = PARTS[part](chosen.studies, np.random.default_rng(chosen.seed))
        for number, row in enumerate(rows):
            if not number:
                print(f"\n| {' | '.join(row)} |\n{'|---' * len(row)}|")
            print(f"| {' | '.join(map(str, row.values()))} |", flush=True)
