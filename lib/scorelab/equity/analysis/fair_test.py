"""The difference that a subgroup's ability alone would give, on a fair test with guessing.

The 3PL is fitted to the total group. A simulated population with the total group's abilities and
one with the subgroup's then answer those same items, and the study's own method equates both.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from scorelab.equity.analysis.calibration import calibration
from scorelab.equity.analysis.conversions import Conversions, convert
from scorelab.equity.analysis.indices import Comparison
from scorelab.equity.analysis.standard_errors import Errors
from scorelab.equity.design.structure import EVERYONE, Design, Subgroup
from scorelab.equity.thresholds import ABILITY_TAKES
from scorelab.memo import remembered
from scorelab.psychometrics import irt
from scorelab.psychometrics.irt.curves import Array
from scorelab.psychometrics.sampling import ALPHA, Sampling

SIMULATED_PEOPLE = 16_000  # a form
THETA = np.linspace(-6, 6, 81)


def by_ability_alone(conversions: Conversions, score: str, subgroup: Subgroup) -> Array:
    """Subgroup minus total on the fair test: a reported score's sections, end to end."""
    curves = []
    for section in conversions.design.reported[score]:
        ours, total = (_fair(conversions, section, g)[0] for g in (subgroup, EVERYONE))
        curves.append(np.mean([ours[form] - total[form] for form in ours], axis=0))
    return np.concatenate(curves)


def on_a_fair_test(errors: Errors, score: str, subgroup: Subgroup, found: Comparison) -> dict:
    """What ability alone gives of a difference, by the names of the columns that hold it.

    It is `explained` if ability takes a fair part, and the rest is small or may be noise. To count
    as more than noise, that must pass a bar as high as the whole difference had to.
    """
    design, conversions = errors.design, errors.conversions
    fair = replace(found, curve=by_ability_alone(conversions, score, subgroup))
    rest = replace(found, curve=found.curve - fair.curve)
    left = rest.mean * np.sign(found.mean) if found.at_cut else rest.size
    places = len(design.reported) + sum(map(len, design.cut_scores.values()))
    small = left < min(design.dtm(score), found.size / 2)
    noise = found.p(left) > ALPHA / (len(design.subgroups) * places)
    return {
        "ability": _fair(conversions, design.reported[score][0], subgroup)[1] @ THETA,
        "resd_ability": fair.size,
        "mean_diff_ability": fair.mean,
        "resd_remaining": rest.size,
        "explained": left < (1 - ABILITY_TAKES) * found.size and (small or noise),
    }


@remembered
def _fair(
    conversions: Conversions, name: str, subgroup: Subgroup
) -> tuple[dict[str, Array], Array]:
    """A population's scale scores through each link, and its abilities on the new form."""
    design = conversions.design
    section, references = design.sections[name], [c.form for c in conversions.cells(name, subgroup)]
    forms = [form for form in design.forms if form in (design.new_form, *references)]
    abilities = {form: _abilities(design, name, form, subgroup) for form in forms}
    if not (method := design.method).anchored:  # there, a gap between the forms is the violation
        method = replace(method, design="random_groups")
        common: Array = np.mean([*abilities.values()], axis=0)
        abilities = dict.fromkeys(abilities, common)
    samples = {}
    for form, share in abilities.items():
        rng = np.random.default_rng([design.settings.seed, design.forms.index(form)])
        scores, people = _population(calibration(section, form, "3pl").curves, share, rng)
        real, rows = section.samples[form], np.arange(people.n)
        samples[form] = replace(real, scores=scores, rows=rows, sampling=people, remarked=None)
    banked = {form: section.samples[form] for form in design.banked}
    simulated = replace(
        design,
        reference_forms=tuple(references),
        sections={name: replace(section, samples=samples | banked)},
        subgroups=(),
        people={form: sample.sampling for form, sample in samples.items()},
        method=method,
        min_group_size=1,
    )
    equivalents = convert(simulated).equivalents
    by_form = {cell.form: conversions.scales[cell[:2]](raw) for cell, raw in equivalents.items()}
    return by_form, abilities[design.new_form]


def _abilities(design: Design, section: str, form: str, subgroup: Subgroup) -> Array:
    """A population's share at each THETA: its mean posterior, under a normal prior fitted by EM."""
    sample = design.sections[section].samples[form]
    curves = calibration(design.sections[section], form, "3pl").curves
    likelihood = irt.posterior(curves, sample.scores_of(subgroup), THETA, np.ones(len(THETA)))
    weights = sample.sampling_of(subgroup).w.astype(np.float32)
    mean, variance = 0.0, 1.0
    for _ in range(20):
        prior = np.exp(np.maximum(-((THETA - mean) ** 2) / variance / 2, -30)).astype(np.float32)
        share = prior * ((weights / (likelihood @ prior)) @ likelihood) / len(weights)
        mean = float(share @ THETA)
        variance = float(share @ (THETA - mean) ** 2) + 1e-4
    return share.astype(float)


def _population(
    curves: irt.Curves, share: Array, rng: np.random.Generator
) -> tuple[NDArray[np.uint8], Sampling]:
    """Weighted people who earn each score as often as the curves say, at every ability.

    Each item's luck is spread evenly over those of one ability (a Latin hypercube), which leaves
    far less noise than drawing them one by one.
    """
    nodes = np.flatnonzero(share > 1e-5)
    counts = np.ceil(SIMULATED_PEOPLE * share[nodes]).astype(int)
    below = curves.probabilities(THETA[nodes]).cumsum(axis=2)[..., :-1]
    parts = []
    for count, steps in zip(counts, below, strict=True):
        luck = (np.arange(count) + rng.random((len(steps), 1))) / count
        points = (luck[..., None] > steps[:, None]).sum(axis=2, dtype=np.uint8)
        parts.append(rng.permuted(points, axis=1).T)
    scores = np.minimum(np.vstack(parts), curves.highest.astype(np.uint8), order="C")
    return scores, Sampling(len(scores), np.repeat(share[nodes] / counts, counts))
