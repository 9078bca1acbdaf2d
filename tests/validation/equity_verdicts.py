"""Error rates of the score equity study, against the method's own large-sample difference.

    python tests/validation/equity_verdicts.py PART [--studies N] [--seed N] [--only TEXT]

PART is `sizes` (fair tests, and a true RESD at the DTM), `methods` (one key varied at a time),
`clusters` (schools), `anchors` (leaks), `guessing`, `misfit` (other fair tests that the model
does not fit), `programme` (banks and operational tables), `diagnosis` or `paper` (its design).
"""

import argparse
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from scorelab import data, equity
from scorelab.equity.analysis.conversions import convert
from scorelab.equity.analysis.indices import score_frequencies
from scorelab.equity.design.structure import EVERYONE
from scorelab.equity.power.scenarios import (
    FOCAL,
    SECTION,
    Scenario,
    design,
    planted,
    repeat,
    sample,
    settings,
)
from scorelab.equity.settings import CHOICES, Method
from scorelab.examples.equity_stand_in import scale_table, simulate
from scorelab.examples.simulation import respond, run_out_of_time
from scorelab.shipped import shipped

DTM = 0.5
LARGE = 400_000  # people a form in the study that gives the truth
BASE = Scenario(focal=1500, total=6000, cut_scores=(24, 42))


def judge(plan):
    """One method's results for the focal group. `any_matters` counts both groups and the cuts."""
    errors = equity.sampling_errors(convert(plan))
    table, cuts, bands = equity.verdicts(errors), equity.cut_verdicts(errors), equity.bands(errors)
    result = table.set_index("group").loc[FOCAL.group].to_dict()
    result["any_matters"] = "matters" in {*table["verdict"], *cuts["verdict"]}
    result["real_past_dtm"] = (table["real"] & table["over_dtm"]).any()
    result["band"] = bands[bands["group"] == FOCAL.group].reset_index()
    screenings = plan.sections[SECTION].screenings.values()
    return result | {"dropped": any(each.table["drifted"].any() for each in screenings)}


def numbered(conditions, options):
    """Each condition whose name holds `--only`, with the number that sets its seeds."""
    return [(k, *pair) for k, pair in enumerate(conditions.items()) if options.only in pair[0]]


def study(scenario, seed, methods):
    plan = design(scenario, seed)
    return [judge(replace(plan, method=method)) for method in methods]


def run(scenario, options, place, methods=None):
    """A table of results for each method, all on the same simulated studies."""
    methods = methods or [scenario.method]
    seeds = [(scenario, [options.seed, place, k], methods) for k in range(options.studies)]
    return [pd.DataFrame(rows) for rows in zip(*repeat(study, seeds, options.jobs), strict=True)]


def truths(scenario, methods=None):
    """Each method's large-sample curve and RESD. With schools, each holds one person."""
    large = scenario.scaled(round(LARGE * scenario.focal / scenario.total))
    plan = design(replace(large, schools=large.total * bool(large.schools)), [0, 0, 1])
    own = score_frequencies(plan, SECTION, FOCAL)
    for method in methods or [scenario.method]:
        curve = convert(replace(plan, method=method, subgroups=(FOCAL,))).difference(SECTION, FOCAL)
        yield curve, own.rms(curve)


def accuracy(results, truth, resd):
    """Standard errors over the Monte Carlo spread, the coverage of bands, and false verdicts."""
    judged = results[results["band"].map(len) > 0]
    column = {name: np.array([b[name] for b in judged["band"]]) for name in judged["band"].iloc[0]}
    missed = ((truth < column["band_low"]) | (truth > column["band_high"])).any(axis=1)
    banded = np.isfinite(column["band_low"]).any(axis=1)
    return {
        "true_resd": resd,
        "se_ratio": np.sqrt((results["mean_diff_se"] ** 2).mean()) / results["mean_diff"].std(),
        "band_covers": 1 - missed[banded].mean() if banded.any() else np.nan,
        "any_matters": results["any_matters"].mean(),
        "real_past_dtm": results["real_past_dtm"].mean(),
        "anchor_dropped": results["dropped"].mean(),
        **called(results),
    }


def called(results):
    return {
        verdict: (results["verdict"] == verdict).mean() for verdict in ("matters", "negligible")
    }


def at_resd(scenario, dtms):
    """Plant a violation, and trim the drift once so that the large-sample RESD is as asked."""
    scenario = planted(scenario, dtms)
    resd = next(truths(scenario))[1]
    return replace(scenario, drift=scenario.drift * dtms * DTM / resd)


def fair_and_boundary(name, scenario, options, place, methods=None):
    """The methods share the fair studies. Each gets a violation that is at the DTM for it."""
    labels = [f"{name}, {method.equating}" for method in methods] if methods else [name]
    results = run(scenario, options, place, methods)
    for label, table, truth in zip(labels, results, truths(scenario, methods), strict=True):
        yield f"{label}: fair", accuracy(table, *truth)
    for label, method in zip(labels, methods or [scenario.method], strict=True):
        yield f"{label}: at the DTM", boundary(scenario, method, options, place)


def boundary(scenario, method, options, place):
    test = at_resd(replace(scenario, cut_scores=(), method=method), 1)
    return accuracy(*run(test, options, place + 50), *next(truths(test)))


def sizes(options):
    small = Scenario(items=40, cut_scores=(16, 28))
    conditions = {
        "150 in 1,500": replace(small, focal=150, total=1500),
        "1,000 in 4,000, 1 SD lower, partial credit, two links": replace(
            small, focal=1000, total=4000, gap=-1, partial_credit=0.5, references=2
        ),
    }
    for place, name, scenario in numbered(conditions, options):
        yield from fair_and_boundary(name, scenario, options, place)


def bands_of(scenario, seed, methods):
    plan = replace(design(scenario, seed), subgroups=(FOCAL,))
    tables = (equity.sampling_errors(convert(replace(plan, method=m))) for m in methods)
    columns = ["difference", "se", "band_low", "band_high"]
    return [t.loc[t["group"] == FOCAL.group, columns].to_numpy() for t in map(equity.bands, tables)]


def methods(options):
    """Bands in small fair studies, in which the focal group is half an SD less able."""
    choices = dict.fromkeys(Method(**{key: v}) for key, values in CHOICES.items() for v in values)
    conditions = {kind: [m for m in choices if m.design == kind] for kind in CHOICES["design"]}
    conditions["with guessing"] = [Method(model="3pl")]
    for place, kind, chosen in numbered(conditions, options):
        guessing = 0.2 * (kind == "with guessing")
        scenario = Scenario(500, 2000, 40, gap=-0.5, guessing=guessing, method=chosen[0])
        seeds = [(scenario, [options.seed, 100 + place, k], chosen) for k in range(options.studies)]
        results = np.array(repeat(bands_of, seeds, options.jobs)).transpose(1, 3, 0, 2)
        for method, (d, se, low, high), (truth, _) in zip(
            chosen, results, truths(scenario, chosen), strict=True
        ):
            banded = np.isfinite(low).mean(axis=0) > 0.5
            ratio = np.median(np.sqrt((se**2).mean(axis=0))[banded] / d.std(axis=0)[banded])
            covers = 1 - ((truth < low) | (truth > high)).any(axis=1).mean()
            yield f"{method} ({kind})", {"se_ratio": ratio, "band_covers": covers}


def clusters(options):
    """Of 20 schools half are focal, since a quarter would be too few for a verdict."""
    both = [Method(), Method(equating="chained_equipercentile")]
    sizes = (20, 3000), (40, 1500), (200, 1500)
    conditions = {f"{n} schools": replace(BASE, schools=n, focal=focal) for n, focal in sizes}
    for _, name, scenario in numbered(conditions, options):
        yield from fair_and_boundary(name, scenario, options, 200 + scenario.schools, both)


def leak_study(scenario, seed):
    """Also how far the conversion lies from that of the sound anchors alone, at its worst."""
    plan = design(scenario, seed)
    section = plan.sections[SECTION]
    sound = {form: its.table.index[: -scenario.leaked] for form, its in section.screenings.items()}
    ideal = replace(plan, sections={SECTION: replace(section, anchors=sound)})
    off = np.inf
    if plan.equated:
        ours, theirs = (convert(replace(p, subgroups=())) for p in (plan, ideal))
        off = np.abs(ours.scale(SECTION, EVERYONE) - theirs.scale(SECTION, EVERYONE)).max()
    return judge(plan) | {"off": off}


def anchors(options):
    leaky = replace(BASE, leaked=5)
    conditions = {
        "5 of 15 leaked": leaky,
        "5 of 15 leaked, at the DTM": at_resd(leaky, 1),
        "4 of 12 leaked, 1,000 people": Scenario(focal=250, total=1000, items=48, leaked=4),
        "1 of 15 leaked": replace(BASE, leaked=1),
    }
    for place, name, scenario in numbered(conditions, options):
        seeds = [(scenario, [options.seed, 500 + place, k]) for k in range(options.studies)]
        results = pd.DataFrame(repeat(leak_study, seeds, options.jobs))
        row = accuracy(results, *next(truths(scenario)))
        yield name, row | {"within_quarter": (results["off"] <= 0.25).mean()}


def guessing(options):
    """A weak subgroup on a harder multiple-choice form: fair, then with twice the DTM planted."""
    weak = Scenario(5000, 20_000, 100, gap=-1, guessing=0.2, harder=0.7, cut_scores=(45, 70))
    usual = replace(BASE, gap=-1, guessing=0.2, harder=0.4)
    conditions = {
        "20,000 people, 100 items: fair": weak,
        "6,000 people: 2 DTM": planted(usual, 2),
        "6,000 people, no guessing or gap: -2 DTM": planted(BASE, -2),
        "6,000 people: fair": usual,
        "30,000 people, 100 items: fair": weak.scaled(7500),
        "150 schools, two links and a leak: fair": replace(
            usual.scaled(3000),
            gap=-1.3,
            guessing=0.25,
            harder=0.9,
            references=2,
            leaked=1,
            schools=150,
            school_sd=0.1,
        ),
    }
    for place, name, scenario in numbered(conditions, options):
        yield name, accuracy(run(scenario, options, 600 + place)[0], *next(truths(scenario)))


def rounded_study(seed):
    """A fair test whose scale table bends, and is rounded to whole points."""
    scenario, raw = replace(BASE, gap=-0.5), np.arange(BASE.items + 1)
    scale = np.round(30 + 22 * (raw / 30 - 1) + 8 * (raw / 30 - 1) ** 3)
    table = pd.DataFrame({"section": SECTION, "form": "old 1", "raw": raw, "scale": scale})
    return judge(equity.plan(sample(scenario, seed), settings(scenario), table))


def misfit_study(kind, seed):
    """A fair test with a subgroup half an SD lower, which breaks the 2PL in one of two ways."""
    rng, responses, keys = np.random.default_rng(seed), sample(BASE, seed), settings(BASE)
    focal, items = np.arange(BASE.total) < BASE.focal, np.arange(BASE.items)
    for form, places in BASE.pool.forms.items():
        curves, theta = BASE.pool.curves.take(places), rng.normal(size=BASE.total) - 0.5 * focal
        if kind == "passages":
            scores = respond(curves, theta, rng, passage=items // 5)
        else:
            theta = 0.7 * theta + 1.5 * (rng.random(BASE.total) < 0.3) - 0.5 * (form != "new")
            scores = respond(curves, theta, rng, advantage=0.5 * np.outer(focal, items < 2))
            scores = run_out_of_time(scores, 0.2, rng)[0]
            keys = keys.model_copy(update={"anchors": [f"I00{k}" for k in range(1, 6)]})
        responses.forms[form].scores[:] = scores
    return judge(equity.plan(responses, keys))


def misfit(options):
    """The second has skewed ability, forms 0.5 SD apart, 5 anchors (2 biased) and a time limit."""
    conditions = {kind: partial(misfit_study, kind) for kind in ("passages", "all the rest")}
    for place, kind, trial in numbered(conditions | {"a rounded table": rounded_study}, options):
        seeds = [([options.seed, 800 + place, k],) for k in range(options.studies)]
        results = pd.DataFrame(repeat(trial, seeds, options.jobs))
        yield kind, results[["any_matters", "dropped"]].mean()


def programme_study(seed):
    """Against the true parameters; then a right operational table, and one a point too high."""
    scenario = replace(BASE, gap=-0.5, harder=0.3)
    new, old = (scenario.pool.curves.take(places) for places in scenario.pool.forms.values())
    responses = sample(scenario, seed)
    names = responses.forms.pop("old 1").scores.columns
    bank = pd.DataFrame({"item": names, "a": old.slope, "b": old.difficulty})
    theta, raw = np.linspace(-9, 9, 999), np.arange(scenario.items + 1)
    right = np.floor(np.interp(raw, new.true_score(theta), old.true_score(theta)) + 0.5)
    row = {}
    for shift, expected in (0, "negligible"), (1, "matters"):
        table = pd.DataFrame({"raw": raw, "scale": (right + shift).clip(0, scenario.items)})
        keys = settings(scenario).model_copy(update={"bank": bank, "operational": table})
        errors = equity.sampling_errors(convert(equity.plan(responses, keys)))
        row[f"table_{expected}"] = equity.operational_verdicts(errors)["verdict"][0] == expected
    called = {*equity.verdicts(errors)["verdict"], *equity.cut_verdicts(errors)["verdict"]}
    return row | {"any_matters": "matters" in called}


def programme(options):
    seeds = [([options.seed, 900, k],) for k in range(options.studies)]
    yield "a bank", pd.DataFrame(repeat(programme_study, seeds, options.jobs)).mean()


def diagnosed(scenario, seed):
    errors = equity.sampling_errors(convert(design(scenario, seed)))
    items = equity.diagnose(errors, [(SECTION, FOCAL)]).items
    return {"ranks_first": items["item"].iloc[0] == "I001", "sum": items["share"].sum()}


def diagnosis(options):
    """One anchor is a logit easier for the subgroup."""
    one = Scenario(focal=1000, total=4000, items=40, drifting=1, drift=1.0)
    conditions = {"25%": one, "90%, 1 SD lower": replace(one, focal=3600, gap=-1, drift=2.0)}
    for place, name, scenario in numbered(conditions, options):
        seeds = [(scenario, [options.seed, 700 + place, k]) for k in range(options.studies)]
        results = pd.DataFrame(repeat(diagnosed, seeds, options.jobs))
        low, median, high = results["sum"].quantile([0.05, 0.5, 0.95])
        yield name, {"first": results["ranks_first"].mean(), "sum": median, "5%": low, "95%": high}


def paper_study(seed, guessing):
    settings = data.load_study(shipped("data", "studies", "equity_simulated.yml"))
    conversions = convert(equity.plan(simulate(seed, guessing), settings, scale_table()))
    errors = equity.sampling_errors(conversions)
    table, cuts = equity.verdicts(errors), equity.cut_verdicts(errors)
    return {
        "any_matters": "matters" in {*table["verdict"], *cuts["verdict"]},
        "p_under_05": (table["p"] < 0.05).mean(),
        "any_resd_over_dtm": table.query("section != 'Composite'")["over_dtm"].any(),
        "any_curve_over_dtm": len(equity.ranges(conversions)) > 0,
    }


def paper(options):
    for _, name, guessing in numbered({"no guessing": 0.0, "guessing of .2": 0.2}, options):
        seeds = [(1000 * options.seed + k, guessing) for k in range(options.studies)]
        yield name, pd.DataFrame(repeat(paper_study, seeds, options.jobs)).mean()


if __name__ == "__main__":
    parts = {
        p.__name__: p
        for p in (sizes, methods, clusters, anchors, guessing, misfit, programme, diagnosis, paper)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--studies", type=int, default=400)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--only", default="", help="the conditions whose name holds this")
    options = parser.parse_args()
    for name, row in parts[options.part](options):
        print(name, *(f"{key}={value:.3f}" for key, value in row.items()), sep="  ", flush=True)
