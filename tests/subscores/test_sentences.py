"""Each step's computed sentences, with a result that calls for one and a result that does not."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from scorelab.psychometrics.sampling import Sampling
from scorelab.responses import Responses
from scorelab.subscores.simulation import example
from scorelab.subscores.structure.clusters import cluster_name
from scorelab.subscores.structure.contrasts import Contrast

NAN = np.nan
REAL, WEAK, NONE = Contrast(0.1, 0.001), Contrast(0.01, 0.001), Contrast(0.0, 0.001)
FEW, CLOSE = Contrast(0.02, 0.02), Contrast(0.0151, 0.001)
TIMED = Contrast(0.1, 0.001, artefact="time limit")


@pytest.fixture(scope="module")
def results(run):
    """The notebook's names, for two sections of eight items on two forms."""
    scores = example().assign(form=["A", "B"] * 500, g=list("xxyy") * 250)
    items = pd.DataFrame({"item": scores.columns[:16], "section": np.repeat(["R", "L"], 8)})
    return run(scores, items, form_column="form", groups=["g"]).names


def sampled(weights=None, schools=None):
    people = Sampling(4, weights and np.array(weights, float), schools and np.uint64(schools))
    return Responses({}, None).sampled(people)


def with_columns(result, field, **columns):
    """The result, with these columns changed in a table, or in each split's."""
    old = getattr(result, field)
    if isinstance(old, dict):
        return replace(result, **{field: {s: own.assign(**columns) for s, own in old.items()}})
    return replace(result, **{field: old.assign(**columns)})


def judged(contrasts, cluster, section=REAL):
    return replace(contrasts, by_source={"cluster": cluster, "section": section})


def searched(found, contrast):
    return replace(found, confirmation=replace(found.confirmation, contrast=contrast))


# The words; a result that calls for them; and one, as near to it as can be, that does not.
CASES = """
1,000 people took 2 forms, with 16 items. | concluded | sets
Forms analysed one by one: A and B. | sets | replace(sets, forms={})
one by one, not in schools or centres | sampled() | sampled(schools=[1, 1, 2, 2])
drawn by cluster (2 in all) | sampled(schools=[1, 1, 2, 2]) | sampled()
worth 1 of equal size | sampled([9, 1, 1, 1], [1, 1, 2, 3]) | sampled(schools=[1, 1, 2, 2])
count equally | sampled() | sampled([3, 1, 1, 1])
they count as about 3. | sampled([3, 1, 1, 1]) | sampled()
0.7 to 1.3: none. | fit | with_columns(fit, "items", fits=np.arange(16) != 1)
Outside the range of 0.7 to 1.3: Q2. | with_columns(fit, "items", fits=np.arange(16) != 1) | fit
Check the scoring | replace(parallel, observed=parallel.observed * 0) | parallel
keeps 2 dimensions | parallel | replace(parallel, observed=parallel.observed + 9)
cannot be tested: there are too few clusters | Contrast(0.1, NAN) | REAL
0.1000 (standard error 0.0010), where 0.0150 is needed. Verdict: confirmed. | REAL | CLOSE
Parallel analysis kept 1. | replace(factors, suggested=1) | factors
Heywood cases, which | replace(factors, loadings=factors.loadings * 3) | factors
did not converge | replace(factors, converged=False) | factors
Set aside, as loading on nothing or against the rest: Q1. | replace(tree, kept=np.arange(16) > 0) | tree
one cluster: the whole test | replace(found, names=("whole test",)) | found
A tree can always be cut | searched(found, NONE) | found
has corrected the tree's cut | replace(found, codes=np.arange(16) % 2) | replace(found, codes=1 - found.codes)
listed but has no reliability | replace(found, codes=np.minimum(np.arange(16), 1)) | found
Under the bar of 0.7: no cluster. | stability | replace(stability, clusters=stability.clusters / 2)
nothing to resample | replace(stability, clusters=stability.clusters[:1]) | stability
the only reference composite | replace(composites, cosines=composites.cosines[:1]) | composites
clusters found in the data and the sections: confirmed. | contrasts | judged(contrasts, NONE)
: real but weak. | judged(contrasts, WEAK) | contrasts
in the data: no structure. | judged(contrasts, NONE) | judged(contrasts, FEW)
too few people to tell | judged(contrasts, FEW) | judged(contrasts, NONE)
: explained by a time limit. | judged(contrasts, TIMED) | contrasts
confirmed, but borderline | judged(contrasts, CLOSE) | contrasts
beat the total as plain sums: all. | value | with_columns(value, "by_source", adds_value=[True, False])
beat the total as plain sums: R. | with_columns(value, "by_source", adds_value=[True, False]) | value
beat the total as plain sums: none. | with_columns(value, "by_source", adds_value=False) | value
A group of under 10 is withheld | with_columns(profiles, "means", mean=NAN) | profiles
a difference in 2 of 2 comparisons | with_columns(profiles, "tukey", differ=True) | with_columns(profiles, "tukey", differ=False)
in 0 of 1 pair | with_columns(replicated, "pairs", overlap_p=[0.01, 0.01, 0.5]) | replicated
share too few items to match clusters | with_columns(replicated, "pairs", overlap=NAN) | replicated
Replication cannot be judged | replace(replicated, pairs=replicated.pairs[:2]) | replicated
"""  # noqa: E501


@pytest.mark.parametrize("case", CASES.strip().splitlines(), ids=lambda case: case[:50])
def test_a_sentence_appears_only_when_it_is_true(case, results):
    def said(code):
        result = eval(code, results | globals())
        return result if isinstance(result, str) else result.shown.text

    words, calls_for_it, does_not = case.split(" | ")
    assert words in said(calls_for_it)
    assert words not in said(does_not)


def test_a_clusters_name_describes_most_of_its_items(rng):
    items = pd.DataFrame(
        {"section": rng.choice(list("RLW"), 30), "type": rng.choice(list("abcde"), 30)}
    )
    names = set()
    for _ in range(60):
        inside = (items["section"] == "R").to_numpy() ^ (rng.random(30) < rng.random() ** 2)
        if inside.any():
            names.add(name := cluster_name(1, items, inside).removeprefix("C1 "))
            share = items[inside].isin(name.removeprefix("mostly ").split(" / ")).any(axis=1).mean()
            assert name == "mixed" or share > (0.5 if name.startswith("mostly") else 0.89)
    assert {"R", "mostly R"} <= names
