"""Who took the forms and how they did: the paper's Tables 1 to 3."""

from itertools import product

import numpy as np
import pandas as pd

from scorelab.equity.analysis.conversions import Conversions
from scorelab.equity.design.scales import reportable
from scorelab.equity.design.structure import EVERYONE, KEYS, Design, FormSample, Subgroup
from scorelab.psychometrics.irt.curves import Array
from scorelab.psychometrics.reliability import alpha
from scorelab.psychometrics.sampling import Sampling

SIZES = {"n_effective": "float", "clusters": "Int64"}


def sample_size(people: Sampling) -> tuple[float, int | None]:
    """SIZES: the number of equally weighted people who would tell as much, and of clusters."""
    return people.effective_n, None if people.clusters is None else people.units


def layout(design: Design) -> pd.DataFrame:
    """For each section and form: people, items, the top raw score and the anchors."""
    rows = [
        (name, form, "new" if form == design.new_form else "reference", len(sample.rows))
        + (len(sample.items), sample.top * design.point, len(section.anchors.get(form, ())) or None)
        + (section.dtm, *sample_size(sample.sampling))
        for name, section in design.sections.items()
        for form, sample in section.samples.items()
    ]
    columns = ["section", "form", "role", "n", "items", "top_score", "anchors", "dtm", *SIZES]
    return pd.DataFrame(rows, columns=columns).astype({"anchors": "Int64"} | SIZES)


def forms(design: Design) -> pd.DataFrame:
    """Each form's role and checksum, by which a series of studies finds the forms they share."""
    rows = [
        (form, "new" if form == design.new_form else "reference", people.n)
        + (design.fingerprints[form], *sample_size(people))
        for form, people in (design.people | dict.fromkeys(design.banked, Sampling(0))).items()
    ]
    return pd.DataFrame(rows, columns=["form", "role", "n", "fingerprint", *SIZES]).astype(SIZES)


def score_summary(conversions: Conversions) -> pd.DataFrame:
    """Reported scores of the analysis sample, and of everybody if some lack background answers."""
    design, rows = conversions.design, []
    left_out = design.responses.left_out
    for name, form in product(design.equated, design.forms):
        section = design.sections[name]
        sample = section.samples[form]
        raw = np.arange(sample.top + 1.0)
        is_new = form == design.new_form
        scale = conversions.scale(name, EVERYONE) if is_new else conversions.scales[name, form](raw)
        samples = {"analysis": (sample.raw, sample.sampling.w)}
        # Those totals are raw scores only if every item is scored, and they carry no weights. A
        # few people's could be worked out from the two means, so they are left out.
        dropped = left_out[form][name].dropna() if form in left_out else pd.Series()
        if len(dropped) >= design.min_group_size and sample.scored.all() and not design.weighted:
            everybody = np.append(sample.raw, dropped.astype(int))
            samples["all"] = everybody, np.ones(len(everybody))
        for who, (points, w) in samples.items():
            scores = reportable(scale, section.step, section.origin)[points]
            mean = np.average(scores, weights=w)
            rows.append((who, form, name, len(w), mean, np.sqrt(np.cov(scores, aweights=w))))
    return pd.DataFrame(rows, columns=["sample", "form", "section", "n", "mean", "sd"])


def composition(design: Design) -> pd.DataFrame:
    """The size of every subgroup on every form. `percent` is weighted."""
    rows = []
    for subgroup, form in product(design.subgroups, design.forms):
        members, people = design.listed(form, subgroup), design.people[form]
        sizes = members.sum(), 100 * people.w @ members / people.n
        rows.append((*subgroup, form, *sizes, *sample_size(people.take(members))))
    columns = ["variable", "group", "form", "n", "percent", *SIZES]
    return pd.DataFrame(rows, columns=columns).astype(SIZES)


def prerequisites(design: Design) -> pd.DataFrame:
    """Reliability, anchor-total correlation and the groups' gap on the anchor, for each link.

    The gap is new minus reference, in pooled standard deviations. `r_forms` is the correlation of
    the two forms in a single group.
    """
    rows = []
    for name, section in design.sections.items():
        alphas: dict[tuple[str, Subgroup], float] = {}
        for form in design.reference_forms:
            sides = {f: section.samples[f] for f in (design.new_form, form) if f in design.people}
            anchor = {side: sample.total(section.anchors[form]) for side, sample in sides.items()}
            for subgroup in design.populations:
                if min(design.count(name, f, subgroup) for f in sides) < design.min_group_size:
                    continue
                figures = np.full((2, 4), np.nan)
                for row, (side, sample) in zip(figures, sides.items(), strict=False):
                    if (side, subgroup) not in alphas:
                        alphas[side, subgroup] = _alpha(design, sample, subgroup)
                    row[:] = alphas[side, subgroup], *_moments(sample, subgroup, anchor[side])
                reliability, r, mean, variance = figures.T
                with np.errstate(invalid="ignore", divide="ignore"):
                    gap = (mean[0] - mean[1]) / np.sqrt(variance.mean())
                r_forms = np.nan
                if design.method.design == "single_group":
                    r_forms = _moments(sides[design.new_form], subgroup, sides[form].raw)[0]
                rows.append((name, *subgroup, form, *reliability, *r, gap, r_forms))
    values = ["alpha_new", "alpha_reference", "r_new", "r_reference", "effect_size", "r_forms"]
    return pd.DataFrame(rows, columns=[*KEYS, "reference_form", *values])


def _moments(sample: FormSample, subgroup: Subgroup, y: Array) -> tuple[float, ...]:
    """In one population: a score's correlation with the raw score, its mean and its variance."""
    members = sample.members(subgroup)
    w = sample.sampling.w[members]
    covariance = np.cov(sample.raw[members], y[members], aweights=w, bias=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        r = covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])
    return r, np.average(y[members], weights=w), covariance[1, 1]


def _alpha(design: Design, sample: FormSample, subgroup: Subgroup) -> float:
    passages = design.responses.items.get("passage")
    scores = sample.scores_of(subgroup)
    return alpha(
        scores if sample.scored.all() else scores[:, sample.scored],
        None if passages is None else passages[sample.items[sample.scored]],
        sample.sampling_of(subgroup).weights,
    )
