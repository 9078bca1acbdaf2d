"""Every computed sentence, with a result on which it must appear and one on which it must not."""

from types import SimpleNamespace

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest

from scorelab.equity import Design, Subgroup
from scorelab.equity.methods import Method
from scorelab.equity.report import (
    EquityReport,
    administrations,
    anchors,
    calibrate,
    checks,
    data,
    diagnosis,
    equate,
    findings,
    item_bias,
    link,
    noise,
    operational,
    pass_marks,
    replication,
)
from scorelab.equity.report.base import Finding, Urgency
from scorelab.equity.report.wording import naming
from scorelab.psychometrics.checks import Check, Checks
from scorelab.psychometrics.sampling import Sampling

NAN = np.nan
FAILED = Checks([Check("wrong keys", "failed", "Q1 falls.")])


class Plan(SimpleNamespace):
    """As much of a design as sentences read."""

    variables = Design.variables

    def __init__(self, groups="abc", scores=("Test",), **keys):
        fields = {
            "new_form": "new",
            "reference_forms": ("old",),
            "forms": ("new", "old"),
            "sizes": {"new": 1000},
            "people": {"new": Sampling(1000)},
            "subgroups": tuple(Subgroup(*g) if len(g) == 2 else Subgroup("v", g) for g in groups),
            "sections": dict.fromkeys(scores),
            "reported": {score: (score,) for score in scores},
            "method": Method(),
            "checks": Checks(),
            "cut_scores": {},
            "score_unit": "points",
            "dtm": lambda score: 0.5,
            "has_items": True,
            "weighted": False,
            "clustered": False,
            "recurring": 0,
            "banked": (),
            "responses": SimpleNamespace(recurring=keys.get("recurring", 0)),
        }
        super().__init__(**fields | keys)


def table(base, *changes):
    """A row for each change to the base row."""
    return pd.DataFrame([base | change for change in changes], columns=list(base))


KEY = {"section": "Test", "variable": "v", "group": "a"}
SMALL = KEY | dict(
    **{
        "n": 500,
        "dtm": 0.5,
        "resd": 0.1,
        "resd_low": 0.0,
        "resd_high": 0.3,
        "mean_diff": 0.1,
        "mean_diff_se": 0.1,
    },
    **{"over_dtm": False, "real": False, "explained": False, "obstacle": None, "n_needed": NAN},
    **{
        "cut_score": 40,
        "difference": 0.1,
        "low": -0.1,
        "high": 0.3,
        "pass_rate": 0.2,
        "pass_rate_own": 0.29,
    },
    verdict="negligible",
)
LARGE = {
    "resd": 0.9,
    "resd_low": 0.6,
    "resd_high": 1.2,
    "mean_diff": 0.8,
    "difference": 1.6,
    "real": True,
}
LARGE |= {"over_dtm": True, "verdict": "matters"}
BARELY = LARGE | {"resd_low": 0.4}
OPEN = {"resd": 0.4, "resd_high": 0.8, "verdict": "inconclusive"}
REAL = OPEN | {"real": True, "mean_diff": 0.4}
TOO_FEW = OPEN | {"obstacle": "fewer than 100 test takers on a form"}
GUESSING = OPEN | {"obstacle": "ability alone gives this difference", "explained": True}
READING = {"section": "Reading"}
TWO = Plan(scores=("Test", "Reading"))
NO_CUTS = table(SMALL)


def verdicts(*changes, groups="abc"):
    """Negligible differences, but for these changes to the first groups."""
    changes += ({},) * (len(groups) - len(changes))
    return table(SMALL, *({"group": g} | c for g, c in zip(groups, changes, strict=True)))


def both_sections(ours, theirs):
    return pd.concat([verdicts(ours), verdicts(theirs).assign(**READING)], ignore_index=True)


def headline(*changes, plan=None, cuts=None, lead=None, groups="abc"):
    found = [Finding(Urgency.CAUTION, "", "", lead=lead)]
    cuts = NO_CUTS if cuts is None else verdicts(*cuts)
    return findings.headline(plan or Plan(groups), verdicts(*changes, groups=groups), cuts, found)


def rows(*changes, **keys):
    return noise.findings(Plan(**keys), verdicts(*changes))


def spans(*changes, overall={}, **keys):  # noqa: B006
    past = table(KEY | {"largest": 1.0, "scale_from": 30.04, "scale_to": 42.0}, *changes)
    return noise.at_some_scores(Plan(**keys), verdicts(overall), past)


def at_mark(*changes):
    return pass_marks.findings(Plan(), verdicts(*changes))


def sampled(columns=(), **keys):
    return data.sampling(Plan(**keys), SimpleNamespace(cluster_columns=columns))


def presumed(change, **method):
    row = {"section": "Test", "variable": "Total", "reference_form": "old", "r_forms": NAN}
    row |= {"r_new": 0.9, "r_reference": 0.9, "effect_size": 0.1}
    return data.cautions(Plan(method=Method(**method)), table(row, change))


def checked(*done):
    return checks.findings(Checks(Check(*check) for check in done))


def fitted(*changes, **method):
    fits = table({"n": 300, "converged": True}, *changes)
    return calibrate.convergence(Plan(method=Method(**method)), fits)


LINK = {"slope": 1.0, "intercept": 0.1, "converged": True}


def linked(*changes, **method):
    return link.spread(Plan(method=Method(**method)), table(LINK, *changes))


def odd(variable, converged=True):
    special = pd.DataFrame({"variable": [variable], "item": ["Q7"]})
    return link.cautions(table(LINK, {"converged": converged}), special)


def drifted(change, *more, **keys):
    row = {"section": "Test", "item": "Q1", "drift": 0.0, "drifted": False, "used": True}
    row |= {"reference_form": "old"}
    effect = {"section": "Test", "scale_all": 13.0, "scale_sound": 10.0, "share": 0.5}
    effect = table(effect, *[{}, {"scale_all": 11.0}] * bool(change))
    return anchors.findings(Plan(**keys), table(row, change, *more, {"item": "Q2"}), effect)


def delivered(se=0.1, groups="", **keys):
    row = {"section": "Test", "raw": 20, "se": se, "passes": NAN}
    return equate.deliverable(Plan(groups, **keys), table(row, {}, {"raw": 21, "passes": 40}))


def siblings(*sources):
    rows = table({"sibling": "b", "likely_source": None}, *({"likely_source": s} for s in sources))
    return diagnosis.about_siblings(Subgroup("v", "a"), rows)


def links(*p):
    row = {"reference_form": "old", "resd": 0.1, "p_links_agree": 1.0}
    worst = {"reference_form": "older", "resd": 0.9}
    return diagnosis.about_links(table(row, *({"p_links_agree": x} | worst for x in p), {}))


def items(*shares, effect=0.5, left_out=None):
    row = {"item": "", "anchor": True, "effect": effect, "effect_se": 0.05, "share": NAN}
    rows = table(row, *({"item": f"Q{k}", "share": s} for k, s in enumerate(shares, 1)))
    moves = table({"left_out": left_out, "mean_diff": -0.1, "resd": 0.2}, *[{}] * bool(left_out))
    return diagnosis.about_items(rows, moves)


def traced(*differences, flags="a", explained=False):
    """A diagnosis of the section Test, which is part of a Sum."""
    plan = Plan(reported={"Test": ("Test",), "Sum": ("Test",)})
    found = SimpleNamespace(flags=[("Test", Subgroup("v", group)) for group in flags])
    vars(found).update(dict.fromkeys(["siblings", "links", "anchors"], NO_CUTS))
    found.items = table(KEY | {"effect": 0.0, "effect_se": 1.0}, {})
    ability = table(KEY | {"resd_ability": 0.5, "resd": 0.6, "explained": explained}, {})
    return diagnosis.explanations(plan, table(SMALL, *differences), found, ability)


def innocent(*changes, **method):
    row = {"cut_score": NAN, "resd_ability": 0.6, "mean_diff_ability": -0.1}
    row |= {"resd_3pl": 0.1, "mean_diff_3pl": 0.1, "verdict_3pl": "negligible"}
    return diagnosis.innocent(Plan(method=Method(**method)), table(KEY | row, *changes))


def by_method(overall, at_cut=None):
    own = [verdicts().assign(cut_score=NAN), verdicts()]
    other = [verdicts(overall).assign(cut_score=NAN), verdicts(at_cut or {})]
    both = {"own": pd.concat(own), "other": pd.concat(other)}
    return pd.concat(both, names=["method"]).reset_index("method").reset_index(drop=True)


def compared(overall, at_cut=None):
    return diagnosis.robustness(Plan(), by_method(overall, at_cut))


def again(here, there, groups="abc", also=None):
    first, second = verdicts(here, groups=groups), verdicts(there, also or {}, groups=groups)
    both = first.merge(second, on=list(KEY), suffixes=("", "_second"))
    return replication.findings(Plan(groups), both, "900 others")


def biased(*categories, effect=-2.0, plan=None, groups="a"):
    changes = (
        {"item": f"Q{k}", "category": c, "group": g}
        for k, c in enumerate(categories)
        for g in groups
    )
    row = KEY | {"form": "new", "item": "", "category": "", "effect": effect}
    return item_bias.findings(plan or Plan(), table(row, *changes))


def audited(total, group=None):
    rows = table(SMALL | {"changed": 0.7}, total | {"variable": "Total"}, group or {})
    return operational.for_everybody(Plan(), rows) + operational.for_subgroups(Plan(), rows)


def series(*changes, systematic=(False,), shares_forms=False, repeats=()):
    judged = table(SMALL | {"administration": "May", "cut_matters": False}, {}, *changes)
    pooled = KEY | {"pooled": -0.4, "low": -0.6, "high": -0.2, "systematic": None}
    pooled = table(pooled, *({"systematic": found} for found in systematic))
    pooled = pooled.astype({"systematic": "boolean"})
    result = SimpleNamespace(verdicts=judged, pooled=pooled, administrations="ab")
    vars(result).update(shares_forms=shares_forms, repeats=repeats)
    return administrations.recurring(result) + administrations.patterns(result)


def shown(step, *arguments, steps=""):
    with mpl.rc_context():
        report = EquityReport()
    report.found["earlier"] = [Finding(Urgency.ACT, "Topic", "Text.", step=s) for s in steps]
    return getattr(report, step)(*arguments).text


def questions(ours, theirs=None):
    judged = verdicts(ours) if theirs is None else both_sections(ours, theirs)
    return findings.research_questions(Plan() if theirs is None else TWO, judged)


def named(judged, plan=TWO):
    return naming(plan, "So", judged[judged["verdict"] == "matters"])


MANY = [f"group {k}" for k in range(26)]
BY_AGE = Plan([("v", "a"), ("v", "b"), ("age", "old"), ("age", "young")])
SCHOOLS = {"new": Sampling(4, np.array([3.0, 1, 1, 1]), np.array([1, 1, 2, 3], np.uint64))}
RANDOM, SINGLE = (Method(design=design) for design in ("random_groups", "single_group"))
DRIFTER = {"drift": 1.0, "drifted": True, "used": False}
HARDER = DRIFTER | {"drift": -1.0}
OPPOSITE = LARGE | {"mean_diff": -0.8}

# The words; a result that calls for them; and one, as near to it as can be, that does not.
CASES = """
cannot carry the study as they stand: 1 check failed (wrong keys) | headline(plan=Plan(checks=FAILED)) | headline()
scores mean the same for every group studied | headline() | headline(plan=Plan(checks=FAILED))
For practical purposes | headline() | headline(lead="But.")
Over the whole scale, scores mean the same for every group studied. But. | headline(lead="But.") | headline()
No subgroups were named, so fairness was not examined | headline(groups="") | headline(groups="a")
Each variable has only one group | headline(groups="a") | headline(groups="ab")
has been equated | headline(groups="") | headline(groups="", plan=Plan("", checks=FAILED))
Scores do not mean the same for every group | headline(LARGE) | headline(REAL)
Scores do not mean the same for every group | headline(cuts=[LARGE]) | headline(cuts=[REAL])
matters for 2 of the 3 groups: a and b. | headline(LARGE, LARGE) | headline(LARGE)
11 of the 26 groups, named below | headline(*[LARGE] * 11, groups=MANY) | headline(*[LARGE] * 10, groups=MANY)
Over the whole scale, no difference is shown to matter | headline(cuts=[LARGE]) | headline(LARGE, cuts=[LARGE])
the same for 2 of the 3 groups; the data leave the other 1 open | headline(OPEN) | headline(OPEN, OPEN)
These data cannot tell | headline(OPEN, TOO_FEW) | headline(REAL, TOO_FEW)
These data cannot tell | headline(OPEN, TOO_FEW) | headline(OPEN)
is real for 1 of the 3 groups: a. It may be large enough to matter | headline(REAL) | headline(dict(GUESSING, real=True))
The data leave 1 more open | headline(REAL, OPEN) | headline(REAL, REAL)
At the pass mark of 40, the difference matters for 1 group: a. | headline(cuts=[LARGE]) | headline(LARGE, cuts=[])
At the pass mark of 40, every difference is negligible | headline(cuts=[]) | headline(cuts=[OPEN])
no difference is shown to matter, but not every group is cleared | headline(cuts=[OPEN]) | headline(cuts=[OPEN, LARGE])
Nothing here calls for a change | findings.next_steps(rows(OPEN), verdicts(OPEN)) | findings.next_steps(rows(LARGE), verdicts(LARGE))
Nothing here calls for a change | findings.next_steps([], verdicts()) | findings.next_steps([], verdicts(OPEN, OPEN, OPEN))
Draw no conclusion | findings.next_steps([], verdicts(OPEN, OPEN, OPEN)) | findings.next_steps([], verdicts())
No group could be given a verdict | headline(*[TOO_FEW] * 3) | headline(OPEN, TOO_FEW, TOO_FEW)
stays open for every group | headline(OPEN, OPEN, OPEN) | headline(OPEN, OPEN)
(DTM) is 0.5 points | findings.key(Plan(), verdicts()) | findings.key(Plan(), verdicts(*[TOO_FEW] * 3))
A difference matters for v. | questions(LARGE) | questions(OPEN)
Every difference is negligible for v. | questions({}) | questions(OPEN)
The question stays open for v. | questions(OPEN) | questions(LARGE)
clearly the larger, on Test: a. | questions(LARGE, {}) | questions(LARGE, LARGE)
the sections' bounds overlap | questions(LARGE, OPEN) | questions(LARGE, {})
no difference matters in any section | questions({}, OPEN) | questions({})
So, on every score: a. | named(both_sections(LARGE, LARGE)) | named(both_sections(LARGE, {}))
So, on Reading: a. | named(both_sections({}, LARGE)) | named(both_sections(LARGE, LARGE))
So: a (every score) and b (Reading). | named(pd.concat([both_sections(LARGE, LARGE), verdicts({}, LARGE).assign(**READING)])) | named(both_sections(LARGE, LARGE))
a (Test +0.90; Reading -0.90) | noise.findings(TWO, both_sections(LARGE, OPPOSITE)) | noise.findings(TWO, both_sections(LARGE, {}))
Sizes are in that unit | findings.key(Plan(), verdicts(REAL)) | findings.key(Plan(), verdicts(OPEN))
on Test | headline(cuts=[], plan=TWO) | headline(cuts=[])
So. v: every group. | named(verdicts(LARGE, LARGE), BY_AGE) | named(verdicts(LARGE), BY_AGE)
So. v: a. | named(verdicts(LARGE), BY_AGE) | named(verdicts(LARGE), Plan())
every group but group 25. | named(verdicts(*[LARGE] * 25, groups=MANY), Plan(MANY)) | named(verdicts(*[LARGE] * 26, groups=MANY), Plan(MANY))
group 16 and group 17. | named(verdicts(*[LARGE] * 18, groups=MANY), Plan(MANY)) | named(verdicts(*[LARGE] * 22, groups=MANY), Plan(MANY))
a (+0.498) | rows(dict(REAL, resd=0.498)) | rows(dict(LARGE, resd=0.5))
Real, and surely past the DTM: a (+0.90). | rows(LARGE) | rows(BARELY)
Real, and estimated past the DTM, though it may be less | rows(BARELY) | rows(LARGE)
Real, and estimated under the DTM, though it may be more: a (+0.40) | rows(REAL) | rows(OPEN)
a (-0.90) | rows(OPPOSITE) | rows(LARGE)
a (±0.90) | rows(dict(LARGE, mean_diff=0.2)) | rows(LARGE)
Have the items reviewed | rows(LARGE) | rows(REAL)
to see what recurs | rows(REAL) | rows()
Not shown to be real, nor to be under the DTM: a. | rows(OPEN) | rows(REAL)
test about 4 times as many people | rows(dict(OPEN, n_needed=2000)) | rows(OPEN)
4 times as many clusters | rows(dict(OPEN, n_needed=2000), clustered=True) | rows(dict(OPEN, n_needed=2000))
test more clusters | rows(TOO_FEW, clustered=True) | rows(TOO_FEW)
To settle a typical open comparison, merge | rows(OPEN) | rows(TOO_FEW)
Fewer than 100 test takers on a form: a. | rows(TOO_FEW) | rows(OPEN)
test more people, or merge them | rows(TOO_FEW) | rows(dict(OPEN, obstacle="failed check: x"))
No verdict | rows(TOO_FEW) | rows(GUESSING)
Surely under the DTM over the whole scale: b and c. | rows(OPEN) | rows(OPEN, OPEN, OPEN)
Withheld Groups without a verdict: a. | rows(dict(OPEN, obstacle="failed check: x")) | rows(TOO_FEW)
So are the other groups | noise.findings(TWO, both_sections(OPEN, {})) | noise.findings(TWO, both_sections(OPEN, OPEN))
though real: | rows(*[dict(real=True)] * 3) | rows(dict(real=True))
pass either way | at_mark(dict(LARGE, pass_rate=0.29)) | at_mark(LARGE)
though real in 1 of 3 cases | rows(dict(real=True)) | rows()
the paper's rule, in none of the 3 | noise.paper_rule(verdicts()) | noise.paper_rule(verdicts(LARGE))
the difference matters in none | noise.paper_rule(verdicts(dict(OPEN, over_dtm=True))) | noise.paper_rule(verdicts(LARGE))
the paper's rule | noise.paper_rule(verdicts(TOO_FEW)) | noise.paper_rule(verdicts(*[TOO_FEW] * 3))
at these scores: a (+ at 30 to 42, - at 50). | spans({}, dict(largest=-1, scale_from=50, scale_to=50)) | spans()
At some scores, though | spans({}) | spans({}, overall=LARGE)
Give any pass marks as `cut_scores` | spans({}) | spans({}, cut_scores={"Test": [40]})
Matters: a (+1.60, 95% interval -0.10 to +0.30; 20.0% pass, and 29.0% by their own | at_mark(LARGE) | at_mark(REAL)
Real, but its size is open: a ( | at_mark(REAL) | at_mark(OPEN)
Under the DTM, but it moves the pass rate: a ( | at_mark(dict(real=True)) | at_mark(dict(real=True, pass_rate_own=0.205))
a small difference moves the pass rate of 1 group | headline(cuts=[dict(real=True)]) | headline(cuts=[])
set a smaller `dtm` | findings.next_steps(at_mark(dict(real=True)), verdicts()) | findings.next_steps(at_mark(), verdicts())
Cannot tell: a. | at_mark(OPEN) | at_mark(TOO_FEW)
Negligible for 2 other groups | at_mark(OPEN) | at_mark()
Negligible for 3 groups | at_mark() | at_mark(TOO_FEW)
to forms old and older by | data.setting(Plan(reference_forms=("old", "older"))) | data.setting(Plan())
The same people took both forms | data.setting(Plan(method=SINGLE)) | data.setting(Plan(method=RANDOM))
equally able groups, at random | data.setting(Plan(method=RANDOM)) | data.setting(Plan())
which count in the score | data.setting(Plan()) | data.setting(Plan(method=Method(design="external_anchor")))
which earn no points | data.setting(Plan(method=Method(design="external_anchor"))) | data.setting(Plan())
drawn one by one | sampled() | sampled(["school"], clustered=True)
in clusters (school; 3 on form new) | sampled(["school"], clustered=True, people=SCHOOLS) | sampled(people=SCHOOLS)
the 4 on form new count as about 3. | sampled(weighted=True, people=SCHOOLS) | sampled(people=SCHOOLS)
count equally | sampled() | sampled(weighted=True)
More than one form holds 12 identifiers | sampled(recurring=12) | sampled(recurring=12, method=SINGLE)
name them as `cluster_column` | sampled(recurring=12) | sampled(["id"], recurring=12, clustered=True)
as long as they stay in one cluster | sampled(["id"], recurring=12, clustered=True) | sampled(["id"], clustered=True)
differ by up to 0.40 SD on the anchor | presumed(dict(effect_size=-0.4), equating="tucker") | presumed(dict(effect_size=-0.4))
depends on the group even on a fair test | presumed(dict(effect_size=0.3), equating="tucker") | presumed({}, equating="tucker")
shared with form old correlate under 0.7 | presumed(dict(r_new=0.6)) | presumed({})
Scores on the two forms correlate 0.70 | presumed(dict(r_forms=0.7)) | presumed(dict(r_forms=0.9))
Q1 falls. Use no withheld result | checked(("wrong keys", "failed", "Q1 falls.")) | checked(("wrong keys", "handled", "Q1 falls."))
The checks list all 3 cases | checked(*[("x", "failed", k) for k in "abc"]) | checked(*[("x", "failed", k) for k in "ab"])
The checks list both cases | checked(*[("absentees", "handled", k) for k in "ab"]) | checked(("absentees", "handled", "a"))
may not be equally able | checked(("equivalent groups", "handled", "")) | checked(("equivalent groups", "passed", ""))
40 scored nothing. | checked(("absentees", "handled", "40 scored nothing.")) | checked(("absentees", "passed", "40 scored nothing."))
Found in the data, and handled: x. | checked(("x", "handled", "")) | checked(("x", "passed", ""))
Every check of the data passed | checked(("x", "passed", "")) | checked(("x", "passed", ""), ("y", "failed", ""))
needs no item model | fitted(equating="tucker") | fitted({})
No form could be calibrated | fitted() | fitted({})
2 calibrations, on 300 to 900 test takers. All converged | fitted({}, dict(n=900)) | fitted({}, dict(n=900, converged=False))
on 300 test takers | fitted({}, {}) | fitted({}, dict(n=900))
1 did not converge | fitted(dict(converged=False)) | fitted({})
no ability scales to link | linked(equating="tucker") | linked({})
equally able by design | linked({}, design="random_groups") | linked({})
No link could be made | linked() | linked({})
the slope A is 1.00 to 1.20 and the intercept B is 0.10. | linked({}, dict(slope=1.2)) | linked({})
Q7 did not behave | odd("Total") | odd("v")
Some estimates did not converge | odd("v", converged=False) | odd("v")
None of the 2 anchor items clearly drifted | drifted({}) | drifted({}, checks=FAILED)
items on Test clearly | drifted({}, scores=["Test", "L"], checks=Checks([Check("x", "failed", "", "L")])) | drifted({}, scores=["Test", "L"])
Q1 became easier than on form old. | drifted(DRIFTER) | drifted(HARDER)
on form old; Q3 became harder than on form older. | drifted(DRIFTER, dict(HARDER, item="Q3", reference_form="older")) | drifted(DRIFTER)
A leak of all the others | drifted(*[HARDER] * 3) | drifted(HARDER, HARDER, *[DRIFTER] * 3)
would have moved the conversion by +2.00 points on average, and by up to 3.00 | drifted(DRIFTER) | drifted(dict(DRIFTER, used=True))
Drifted anchor items were left out | drifted(DRIFTER) | drifted(DRIFTER, checks=FAILED)
Before reusing a drifted anchor | drifted(DRIFTER) | drifted(dict(DRIFTER, used=True))
The conversion rests on anchor items that have drifted | drifted(dict(DRIFTER, used=True)) | drifted(DRIFTER)
none can drift | anchors.unscreened(Plan(method=RANDOM)) | anchors.unscreened(Plan())
cannot be vouched for | anchors.unscreened(Plan()) | anchors.unscreened(Plan(method=RANDOM))
taken on trust | anchors.findings(Plan(), NO_CUTS, NO_CUTS) | drifted({})
standard error, in points, is at most 0.10 | delivered() | delivered(checks=FAILED)
Report the new form's scores by the score table | delivered() | delivered(groups="ab")
more than the difference that matters, 0.5 points | delivered(0.7) | delivered(0.4)
The pass mark of 40 takes a raw score of 21 | delivered(cut_scores={"Test": [40]}) | delivered()
21. The pass mark of 90 is out of reach | delivered(cut_scores={"Test": [40, 90]}) | delivered(cut_scores={"Test": [40]})
form old come from the bank | data.bank(Plan(banked=["old"])) | data.bank(Plan())
off the reported one by 0.90 (+0.80 on average, with 70% of scores changed) | audited(LARGE) | audited(REAL)
not those that these data give | audited(LARGE) | audited({}, LARGE)
neither confirm nor fault | audited(OPEN) | audited(TOO_FEW)
the scores that were reported hold | audited(dict(real=True)) | audited(OPEN)
suits the group stays open: a. | audited({}, OPEN) | audited({})
past the DTM from the reported one: a (+0.90) | audited({}, LARGE) | audited(LARGE)
does not suit 1 group | audited({}, LARGE) | audited(LARGE, LARGE)
groups: “x, y”. | headline(LARGE, groups=["x, y", "xyz"]) | headline({}, LARGE, groups=["x, y", "xyz"])
names none (`cut_scores`) | shown("cut_verdicts", Plan(), NO_CUTS) | shown("cut_verdicts", Plan(), verdicts().assign(p_adjusted=1.0))
no subgroup to judge at them | shown("cut_verdicts", Plan(cut_scores={"Test": [4]}), NO_CUTS) | shown("cut_verdicts", Plan(), NO_CUTS)
did not compare methods | shown("methods", Plan(), None) | shown("methods", Plan(), by_method({}).query("cut_score != 40"))
Also worth doing | shown("findings", Plan(), NO_CUTS, NO_CUTS, steps="wxyz") | shown("findings", Plan(), NO_CUTS, NO_CUTS, steps="xyz")
nothing to trace | traced(flags="") | traced(dict(section="Sum"), flags="")
no one section is shown to differ by itself, on Sum: a. | traced(dict(section="Sum"), flags="") | traced(dict(section="Sum"))
stops at the 12 largest, on Test: c. | traced(dict(group="c"), flags="ab" * 6) | traced({}, flags="ab" * 6)
only that it differs from “b” | siblings(None) | siblings(None, None)
No single sibling accounts | siblings(None, None) | siblings("a", "a")
this group stands apart | siblings("a", "a") | siblings("b", "b")
its sibling “b”, which pulls | siblings("b", "b") | siblings("a", "a")
The links agree within noise | links(0.4) | links()
largest through form older | links(0.001) | links(0.4)
No single item stands out | items(1.0, effect=0.1) | items(1.0)
do not account for its mean difference: Q1 (anchor, +0.50) | items(0.2) | items(0.6)
account for most of | items(0.6) | items(-0.6)
account for about all of | items(1.0) | items(0.6)
account for more than all of | items(1.6) | items(1.0)
and 3 more. | items(*[0.125] * 8) | items(*[0.2] * 5)
account for about all of | items(*[0.08] * 12) | items(*[0.08] * 5)
Q2 (anchor, +0.50), net of Q1 | items(-0.5, 1.5) | items(0.5, 0.5)
Leaving anchor Q1 out | items(1.0, left_out="Q1") | items(0.2, left_out="Q1")
Leaving anchor | items(1.0, left_out="Q1") | items(1.0, left_out="Q9")
the items need not be at fault | traced(GUESSING) | traced(GUESSING, LARGE, explained=True)
not for all that was flagged. No single item | traced(GUESSING, LARGE, explained=True) | traced(GUESSING, explained=True)
which does not account for it | traced(LARGE) | traced(GUESSING)
Over the whole scale: a (±0.60 from the method; under the 3PL +0.10, negligible) | innocent({}) | innocent(dict(cut_score=40))
At pass mark 40: a (-0.60 from the method | innocent(dict(cut_score=40, mean_diff_ability=-0.6)) | innocent({})
No finding about the forms | innocent({}) | innocent(dict(verdict_3pl="matters"))
and not from the forms | innocent({}) | innocent()
allows for guessing, a difference does matter | innocent(dict(verdict_3pl="matters")) | innocent({})
with `model: 3pl` | innocent({}) | innocent({}, model="3pl")
Set `compare_methods | innocent({}, model="3pl") | innocent({})
No verdict (fewer than 100 test takers on a form): a. | at_mark(TOO_FEW) | at_mark(OPEN)
Every verdict is the same under all 2 methods | compared({}) | compared(OPEN)
Every verdict is the same under all 2 methods | compared({}) | compared({}, OPEN)
Every verdict is the same | compared({}) | diagnosis.robustness(Plan(), by_method({}).assign(obstacle="too few clusters"))
Matters under only some of the 2 methods. Over the whole scale: a. | compared(LARGE) | compared(OPEN, LARGE)
Matters under only some of the 2 methods. At pass mark 40: a. | compared({}, LARGE) | compared(LARGE, OPEN)
Some verdicts depend on the method | compared({}, LARGE) | compared(OPEN, OPEN)
Negligible under only some of the 2 methods. Over the whole scale: a. | compared(OPEN) | compared(LARGE, OPEN)
Negligible under only some of the 2 methods. At pass mark 40: a. | compared({}, OPEN) | compared(OPEN)
Verdicts at the pass marks by method | shown("methods", Plan(), by_method({}, OPEN).assign(p_adjusted=1.0)) | shown("methods", Plan(), by_method(OPEN).assign(p_adjusted=1.0))
no group of this study could be compared | replication.findings(Plan(), NO_CUTS, "900") | again({}, {})
agrees within noise in 2 of 3 comparisons | again(LARGE, {}) | again(LARGE, LARGE)
and correlates 1.00 | again(LARGE, LARGE, MANY) | again(LARGE, LARGE)
Matters again: a. | again(LARGE, LARGE) | again(LARGE, OPPOSITE)
Same direction, but unsettled there: a. | again(LARGE, REAL) | again(LARGE, {})
Same direction, but negligible there: a. | again(LARGE, {}) | again(LARGE, REAL)
Opposite direction there: a. | again(LARGE, OPPOSITE) | again(LARGE, {})
Matters only there: a. | again({}, LARGE) | again(LARGE, LARGE)
the same way in 1 of 1 case, and mattered again in none | again(LARGE, REAL) | again(LARGE, LARGE)
There it also mattered in 1 other case | again(LARGE, LARGE, also=LARGE) | again(LARGE, LARGE)
though, a difference does matter | again({}, LARGE) | again({}, {})
None of the 2 items is shown to be harder | biased("A", "A") | biased("A", "B")
Only 1 of the 6 comparisons | biased("A") | biased("A", plan=Plan("a", forms=["new"]))
(category B) shows on 1. | biased("A", "B") | biased("A", "A")
(category C) shows on 1 of the 2 items: a (Q1 is harder). | biased("A", "C") | biased("A", "B")
a (Q0 is easier) | biased("C", effect=2.0) | biased("C")
The groups concerned: a. | biased(*"C" * 9) | biased(*"C" * 8)
2 items (Q0 and Q1). The groups | biased("C", "C", groups="abcde") | biased(*"C" * 9)
1 item may be biased | biased("C") | biased("B")
In none of the 2 administrations | series(OPEN) | series(dict(cut_matters=True))
in 1 of 2, June. | series(dict(LARGE, administration="June")) | series(dict(OPEN, administration="June"))
None of the 1 pooled comparison shows | series() | series(systematic=[True])
steadily lower, by 0.40 DTM (95% interval -0.60 to -0.20) | series(systematic=[True]) | series()
too few administrations | series(systematic=[None]) | series()
Some administrations share a form | series(shares_forms=True) | series()
reanalyses of an earlier study's new form: B. | series(repeats=["B"]) | series()
names no subgroups | item_bias.unexamined(Plan("")) | item_bias.unexamined(Plan())
no item scores | item_bias.unexamined(Plan(has_items=False)) | item_bias.unexamined(Plan())
each comparison has too few | item_bias.unexamined(Plan()) | item_bias.unexamined(Plan(""))
"""  # noqa: E501


def said(result):
    if isinstance(result, Finding):
        return said([result.topic, result.text, result.step, result.lead])
    return " ".join(map(said, result)) if isinstance(result, list) else str(result or "")


def test_only_a_run_without_groups_is_headed_as_an_equating():
    with mpl.rc_context():
        report = EquityReport()
    subjects = [report.findings(Plan(groups), NO_CUTS, NO_CUTS).subject for groups in ("", "ab")]
    assert subjects == ["Equating of form new", ""]


@pytest.mark.parametrize("case", CASES.strip().splitlines(), ids=lambda case: case[:50])
def test_a_sentence_appears_only_when_it_is_true(case):
    words, calls_for_it, does_not = case.split(" | ")
    assert words in said(eval(calls_for_it))
    assert words not in said(eval(does_not))
