"""Each section's computed sentences, with a result that calls for one and a result that does not.

The headline and the next steps are in test_findings.py.
"""

from types import SimpleNamespace as Stub

import numpy as np
import pandas as pd
import pytest

from scorelab import subscores
from scorelab.psychometrics.sampling import Sampling
from scorelab.reporting import blocks
from scorelab.subscores.report import (
    SubscoreReport,
    candidates,
    clusters,
    factors,
    findings,
    profiles,
    replication,
    sample,
)
from scorelab.subscores.report.verdicts import reasons
from scorelab.subscores.sample.pool import TOO_SPARSE
from scorelab.subscores.structure.confirmation import Structure
from scorelab.subscores.value.verdicts import INDIVIDUALS, NEITHER, UNDECIDED

NAN = np.nan
ITEMS = pd.Index(["Q1", "Q2", "Q3", "Q4"])
FAILED = "failed check: wrong keys"


class Prose(SubscoreReport):
    """A report of sentences alone."""

    def __init__(self, withheld="", **keys):
        usual = {"example": None, "dimensions": None, "output_dir": "out"}
        self.settings = Stub(**usual | keys, demands=Stub(reliability=0.7))
        self.withheld = withheld

    table = figure = save_file = lambda *_, **__: None

    def cite(self, sentence, *_):
        return blocks.words(sentence)


@pytest.fixture(autouse=True)
def results_are_given(monkeypatch):
    """Where a section asks the library for a table, the stub is that table."""
    monkeypatch.setattr(subscores, "subscore_correlations", lambda matrix: matrix)
    monkeypatch.setattr(subscores, "skill_correlations", lambda fitted: fitted.pairs)
    monkeypatch.setattr("scorelab.subscores.scoring.model_text", lambda *_: "")
    known = pd.DataFrame({"true_clusters": [5], "final_agreement": [0.9]})
    monkeypatch.setattr(clusters, "recovery", lambda *_: known)


def rows(base, *changes):
    return pd.DataFrame([base | change for change in changes], columns=list(base))


def square(value, k=2):
    return pd.DataFrame(np.where(np.eye(k), 1, value), list("ABC"[:k]), list("ABC"[:k]))


def pool(items=4, taken=4, left_out=(), why="too rare"):
    lost = pd.Series(why, [f"X{k}" for k in range(len(left_out))], dtype="str")
    return Stub(n=10, items=range(items), joint=np.eye(1) * 10 * taken, left_out=lost)


def design(forms="", **keys):
    responses = Stub(forms={"A": Stub(scores=range(1200))}, items=range(4))
    return sample._design(responses, {"pool": pool(**keys), **dict.fromkeys(forms)})


def sampled(weights=None, schools=None, recurring=0):
    people = Sampling(4, weights and np.array(weights, float), schools and np.uint64(schools))
    settings = Stub(cluster_columns=["school"])
    return sample.sampling(Stub(whole=Stub(sampling=people)), Stub(recurring=recurring), settings)


def infit(worst):
    fit = pd.DataFrame({"item": ["Q1", "Q2"], "infit": [0.9, worst], "fits": [True, worst < 1.3]})
    return Prose().rasch_fit(fit.assign(difficulty=0, outfit=1))


def correlated(imputed=0, smallest=0.1):
    result = Stub(pairs=200, method="pearson", smoothing=0.02, matrix=square(0.3))
    return Prose().correlations(Stub(**vars(result), imputed=imputed, smallest_eigenvalue=smallest))


def parallel(*margins):
    observed = 1 + np.array(margins)
    return Prose().dimensions(Stub(dimensions=sum(observed > 1), observed=observed, threshold=1))


def detected(verdict, se=0.001, borderline=False, **keys):
    contrast = Stub(value=0.02, se=se, needed=0.015, verdict=verdict, borderline=borderline)
    return Prose(**keys).detect(Stub(contrast=contrast))


def factored(k=2, kept=2, thin=0, heywood=(), converged=True, **keys):
    signs = {"variance_explained": 0.4, "thin_factors": thin}
    solution = Stub(dimensions=k, phi=square(0.5, k), heywood=heywood, converged=converged)
    solution.diagnostics = lambda: signs
    return factors._reading(Prose(**keys), solution, kept)


def cut(final=(0, 0, 1, 1), first=None, aside=0, confirmed=True, **keys):
    codes, names = np.array(final), ("C1", "C2")[: max(final) + 1]
    tree = Stub(codes=np.array(first or final), kept=np.arange(4) >= aside, merges=None)
    found = Stub(names=names, items=ITEMS, codes=codes, member=np.eye(len(names))[codes])
    found.labels = np.array(names)[codes]
    data = Stub(name="pool", items=pd.DataFrame({"type": "t", "section": "s"}, ITEMS))
    return Prose(**keys).clusters(data, tree, found, Stub(contrast=Stub(confirmed=confirmed)))


def stable(*overlaps):
    return Prose().stability(Stub(clusters=pd.Series(overlaps, name="stability")))


def composed(k):
    angles = {"between": square(80, k), "between_oblique": square(40, k), "to_axes": square(70, k)}
    return Prose().composites(Stub(cosines=range(k), **angles))


def verdicts(**by_source):
    return {s: Stub(verdict=v, confirmed=v == "confirmed") for s, v in by_source.items()}


def reliable(*alphas, total=(0.9, 0.9), r=0.5):
    value = pd.DataFrame({"reliability": alphas, "omega": 0.85})
    value["reliability_total"] = total[: len(alphas)]
    matrix = square(0.4, len(alphas)).mask(np.tri(len(alphas), k=-1, dtype=bool), r)
    return Prose().reliability({"section": matrix}, {"section": value})


def adds(*adding, whole=4, **keys):
    table = pd.DataFrame({"cluster": list("ABC"[: len(adding)]), "adds_value": adding})
    data = Stub(items=ITEMS, whole=Stub(items=range(whole)))
    return Prose(**keys).added_value(data, {"section": table})


def true_skills(r, names="AB"):
    pairs = pd.DataFrame({"correlation": [r], "se": [0.01]})
    return Prose().skills({"section": Stub(names=list(names), pairs=pairs)})


def for_people(k):
    columns = ["items_taken", "reliability", "prmse_total", "prmse_augmented", "more_items"]
    return Prose().for_people({"section": pd.DataFrame(0, range(k), ["cluster", *columns])})


def for_groups(*bases):
    return Prose().for_groups({"section": pd.DataFrame({"basis": bases}, dtype="str")})


def advice(*recommendations, source="section", others=(), withheld="", **columns):
    """One split's verdicts, on parts named A, B, ... It is chosen if any is to be reported."""
    table = pd.DataFrame({"recommendation": recommendations, "source": source})
    table = table.assign(cluster=list("ABC"[: len(table)]), chosen=table.iloc[:, 0] == INDIVIDUALS)
    usual = {"same_as": "", "reason": "Too short (3 items).", "borderline": False, "items": 3}
    table = table.assign(**usual | columns)
    fitted = Stub(names=list(table["cluster"]), skills=table["cluster"])
    split = Stub(verdicts=table, fitted=fitted, distinctness=pd.DataFrame({"skill": [True]}))
    splits = dict.fromkeys([source, *others], split)
    chosen = source if table["chosen"].any() else None
    return Stub(source=chosen, recommendations=table, splits=splits, withheld=withheld)


def scoring(*recommendations, output_dir="out", **keys):
    return Prose(output_dir=output_dir).scoring(advice(*recommendations, **keys), None)


def found(**columns):
    own = advice(INDIVIDUALS, INDIVIDUALS, source="cluster", **columns).recommendations
    return list(reasons(own))


def in_short(*recommendations, **columns):
    own = advice(*recommendations, source="type", **columns).recommendations
    return list(findings._in_short(own, Stub(source="section")))


def needs(*needed):
    own = advice(*[NEITHER] * len(needed), needed=needed).recommendations
    return findings._needs(Prose(), "To gain", own)


def observed(*means):
    table = pd.DataFrame({"mean": means})
    return Prose().observed_profiles(advice(INDIVIDUALS), {"section": table})


def shapes(*tests):
    test = {"variable": "L1", "shape_p": 0.4, "bends": False, "obstacle": ""}
    return profiles.reading("section", Stub(tests=rows(test, *tests)))


def pairs(*changes):
    pair = {"data_set": "F1", "overlap": 0.8, "overlap_chance": 0.4, "overlap_p": 0.5}
    table = rows(pair | {"congruence": 0.9, "congruence_chance": 0.5}, *changes)
    return replication.matching(table) + replication._rotation(table)


def answers(*recommendations, verdict="confirmed", kept=2):
    analysis = Stub(
        advice=advice(*recommendations, source="cluster"),
        contrasts=verdicts(cluster=verdict),
        parallel=Stub(dimensions=kept),
        clusters=Stub(names="AB"),
        true_profiles={"cluster": Stub(tests=pd.DataFrame())},
        data=Stub(background=pd.DataFrame()),
    )
    return findings._questions(Prose(), {"pool": analysis}, Stub(pairs=rows({"data_set": ""})))


REAL, WEAK, NONE = Structure.CONFIRMED, Structure.WEAK, Structure.NONE
FEW = Structure.FEW_PEOPLE
YES, NO, OPEN = INDIVIDUALS, NEITHER, UNDECIDED
ONE_REAL, BOTH_REAL = (candidates.reading(verdicts(section=REAL, type=v)) for v in (NONE, REAL))

# The words; a result that calls for them; and one, as near to it as can be, that does not.
CASES = """
1,200 people took 1 form, with 4 items. The pool holds 3 of those | design(items=3, taken=3) | design()
A person took about 2 of the pool's items | design(taken=2) | design()
Left out: 2 items (X0 and X1), too rare. | design(left_out="ab") | design(left_out="abcdefg")
Left out: 7 items, too rare. | design(left_out="abcdefg") | design()
Forms analysed one by one: A and B. | design("AB") | design()
too sparse to search all 6 items | sample.sparseness(pool(**SPARSE)) | sample.sparseness(pool(left_out="ab"))
one by one, not in schools or centres | sampled() | sampled(schools=[1, 1, 2, 2])
drawn by school (2 in all) | sampled(schools=[1, 1, 2, 2]) | sampled()
worth 1 of equal size | sampled([9, 1, 1, 1], [1, 1, 2, 3]) | sampled(schools=[1, 1, 2, 2])
count equally | sampled() | sampled([3, 1, 1, 1])
they count as about 3 people | sampled([3, 1, 1, 1]) | sampled()
More than one form holds 7 identifiers | sampled(recurring=7) | sampled(schools=[1, 1, 2, 2], recurring=7)
infit of 0.90 to 1.10. All 2 items lie between 0.7 and 1.3 | infit(1.1) | infit(1.5)
Of 2 items, 1 lie between 0.7 and 1.3; outside that range: Q2. | infit(1.5) | infit(1.1)
All 200 pairs of items have a pearson correlation of their own | correlated() | correlated(imputed=10)
10 (5.0%) were imputed | correlated(imputed=10) | correlated()
needed no smoothing | correlated() | correlated(smallest=-0.2)
was -0.200, and smoothing moved no correlation by more than 0.020 | correlated(smallest=-0.2) | correlated()
no factor is retained | parallel(-0.1, -0.2) | parallel(0.1, -0.2)
keeps 1 dimension. The last eigenvalue kept exceeds the random 95th percentile by 0.100 | parallel(0.1, -0.2) | parallel(-0.1, -0.2)
the next falls short by 0.200 | parallel(0.1, -0.2) | parallel(0.1, 0.2)
cannot be tested: there are too few people to tell | detected(FEW, se=NAN) | detected(FEW)
contrast is 0.0200 (standard error 0.0010), where 0.0150 is needed | detected(REAL) | detected(REAL, withheld=FAILED)
No conclusion is drawn from this step (failed check: wrong keys) | detected(REAL, withheld=FAILED) | detected(REAL)
So the items do form clusters | detected(REAL) | detected(WEAK)
too small to matter for one person | detected(WEAK) | detected(REAL)
finds no clusters, in a sample large enough | detected(NONE) | detected(FEW)
a sample of this size could miss | detected(FEW) | detected(NONE)
But it is explained by difficulty, so it shows no skills | detected("explained by difficulty") | detected(REAL)
This is borderline | detected(REAL, borderline=True) | detected(REAL)
has 2 factors, and explains 40% | factored() | factored(kept=1)
one for each confirmed cluster; parallel analysis kept 1 | factored(kept=1) | factored(kept=1, dimensions=2)
the most that can be fitted | factored(kept=3) | factored(kept=1)
as the study file asks | factored(kept=3, dimensions=2) | factored(dimensions=2)
The factors correlate 0.50. | factored() | factored(k=1, kept=1)
a sign of overfactoring: 1. | factored(thin=1) | factored()
held just above 0: Q1. | factored(heywood=["Q1"]) | factored()
did not converge | factored(converged=False) | factored()
one cluster: the whole test | cut([0] * 4) | cut()
Loading on nothing or against the rest: Q1. | cut([0] * 4, aside=1) | cut([0] * 4)
The tree is cut into 2 clusters | cut() | cut([0] * 4)
correct the cut, giving the 2 clusters | cut(first=[0, 1, 2, 2]) | cut(first=[1, 1, 0, 0])
Set aside, as loading on nothing or against the rest: Q1. | cut(aside=1) | cut()
listed but has no reliability: C2. | cut([0, 0, 0, 1]) | cut()
A tree can always be cut | cut(confirmed=False) | cut()
simulated from 5 skills | cut(example="subscore_stand_in") | cut()
nothing to resample | stable(1.0) | stable(0.8, 0.9)
a stability of 0.800 to 0.900, and all reach the bar | stable(0.8, 0.9) | stable(0.6, 0.9)
1 reaches the bar | stable(0.6, 0.9) | stable(0.6, 0.6)
none reaches the bar | stable(0.6, 0.6) | stable(0.6, 0.9)
the only reference composite | composed(1) | composed(2)
are 80° apart. Allowing for the factor correlations, they are 40° apart | composed(2) | composed(1)
For the sections: confirmed. For the item types: no structure. | ONE_REAL | BOTH_REAL
For the sections and the item types: confirmed. | BOTH_REAL | ONE_REAL
None of the sections has a reliability | reliable(NAN, NAN) | reliable(0.7, NAN)
The test as a whole has an α of 0.70 | reliable(0.7) | reliable(0.7, 0.7)
an α of 0.70 to 0.80 and an ω of 0.85, beside a stratified α of 0.90 for the total. | reliable(0.7, 0.8) | reliable(0.7)
the total of those who take them | reliable(0.7, 0.8, total=(0.8, 0.9)) | reliable(0.7, 0.8)
They correlate 0.40; corrected for attenuation, 0.50. | reliable(0.7, 0.8) | reliable(0.7, 0.8, r=NAN)
no subscore to compare with the total | adds(False) | adds(False, False)
each of the 2 sections predicts | adds(True, True) | adds(True, True, withheld=FAILED)
none of the 2 sections predicts | adds(False, False) | adds(True, False)
2 of the 3 sections predict a person's true subscore better than the total does: A and C. | adds(True, False, True) | adds(True, True, True)
2 sections in the pool predicts | adds(True, True, whole=9) | adds(True, True)
These sums hold only the pool's items | adds(True, True, whole=9) | adds(True, True)
nothing to compare | true_skills(0.8, "A") | true_skills(0.8)
have no correlations | true_skills(NAN) | true_skills(0.8)
The true skills behind the sections correlate 0.80. | true_skills(0.8) | true_skills(NAN)
nothing to compare | for_people(1) | for_people(2)
No subscore is judged for groups | for_groups() | for_groups("schools")
judged for the schools and the towns. | for_groups("schools", "towns", "schools") | for_groups("schools")
No set of subscores is chosen | Prose().verdicts(advice(NO, NO)) | Prose().verdicts(advice(YES, NO))
comes from the sections | Prose().verdicts(advice(YES, NO)) | Prose().verdicts(advice(NO, NO))
report from this one alone | Prose().verdicts(advice(YES, NO, others=["type"])) | Prose().verdicts(advice(YES, NO))
gives no scores (failed check | scoring(OPEN, OPEN, withheld=FAILED) | scoring(OPEN, OPEN)
Set `output_dir` | scoring(YES, YES, output_dir=None) | scoring(YES, YES)
gives none by default | scoring(NO, NO) | scoring(YES, NO)
gives the 1 chosen subscore. | scoring(YES, NO) | scoring(NO, NO)
against the advice, add `--subscores type` | scoring(YES, NO, others=["type"]) | scoring(YES, NO)
cannot be compared with these scores | Prose().projections(pd.Series([NAN])) | Prose().projections(pd.Series([0.8]))
The projections correlate 0.80 with | Prose().projections(pd.Series([0.8, NAN])) | Prose().projections(pd.Series([NAN]))
names no groups | observed() | observed(0.1)
A group of under 10 is withheld | observed(0.1, NAN) | observed(0.1)
names no groups | shapes() | shapes({})
a profile has no shape | shapes(dict(obstacle="fewer than two subscores")) | shapes({})
with 2 variables tested | shapes(dict(shape_p=0.04), {}) | shapes({}, {})
share too few items for clusters to be matched | pairs(dict(overlap=NAN)) | pairs({})
Hardly: clusters match better than chance in 1 of 3 pairs | pairs(dict(overlap_p=0.01), {}, {}) | pairs({}, {}, {})
shares 80% of its make-up with its best match, where chance gives 40% | pairs({}) | pairs(dict(data_set="pool"))
No two forms share enough | pairs(dict(congruence=NAN)) | pairs(dict(congruence=NAN, data_set="pool"))
a congruence of 0.90 against 0.50 by chance | pairs({}) | pairs(dict(congruence=NAN))
As above They are the sections. | in_short(YES, YES, same_as="section A") | in_short(YES, YES, same_as=["section A", ""])
It is the section A. Too short | found(same_as="section A") | found()
Not chosen All 2 would do | in_short(YES, YES) | in_short(YES, NO)
Not chosen 1 would do | in_short(YES, NO) | in_short(OPEN, NO)
Cannot tell for 1; do not report the rest | in_short(OPEN, NO) | in_short(OPEN, OPEN)
Do not report Too short. | in_short(NO, NO) | in_short(OPEN, OPEN)
For 2 of them: too short. | in_short(NO, NO, NO, reason=["Too short.", "Too short.", "Odd."]) | in_short(NO, NO)
To gain: for A and B, more items. | needs("More items.", "More items.") | needs("More items.", "More people.")
see what each of 2 candidates would take | needs("More " * 20, "Less " * 20) | needs("More.", "Less.")
Among people of equal ability, the items form 2 clusters | answers(YES, YES) | answers(NO, NO, verdict=NONE)
It can count difficulty or passages as dimensions | answers(NO, NO, verdict=NONE) | answers(NO, NO, verdict=NONE, kept=1)
Yet none of the clusters found is shown to earn | answers(NO, OPEN) | answers(NO, YES)
Yet none of the clusters found is shown to earn | answers(NO, NO) | answers(NO, NO, verdict=NONE)
"""  # noqa: E501
SPARSE = {"left_out": "ab", "why": TOO_SPARSE}


@pytest.mark.parametrize("case", CASES.strip().splitlines(), ids=lambda case: case[:50])
def test_a_sentence_appears_only_when_it_is_true(case):
    def said(result):
        return " ".join(map(said, result)) if isinstance(result, list) else str(result or "")

    words, calls_for_it, does_not = case.split(" | ")
    assert words in said(eval(calls_for_it))
    assert words not in said(eval(does_not))
