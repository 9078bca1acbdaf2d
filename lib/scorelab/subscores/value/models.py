"""The confirmatory model of each split, beside a model of one skill and a bifactor model."""

from functools import cached_property

import numpy as np
import pandas as pd

from scorelab.memo import remembered
from scorelab.psychometrics.skills.answers import given
from scorelab.psychometrics.skills.factors import Factors, fit_factors, tied_pairs
from scorelab.psychometrics.skills.fitting import SkillFit, fit
from scorelab.reporting import Block, Column, Result, Table, say, skipped, span
from scorelab.subscores import tables
from scorelab.subscores.sample.data_sets import DataSet
from scorelab.subscores.steps import step
from scorelab.subscores.structure.clusters import (
    Clusters,
    Partition,
    declared_parts,
    on_whole_forms,
)
from scorelab.subscores.structure.residuals import membership
from scorelab.subscores.tables import CLUSTER, DATA_SET, ITEM, SOURCE, SPLITS, SUBSCORE, stack

ECV = Column("ecv", "The general factor's share of the variance that all factors explain", "ECV")
MODEL_FIT = Table(
    "model_fit",
    "Three models of the pool's items. RMSR is the typical error in a correlation between two "
    "items. ECV is the general skill's share of what all skills explain, and ω hierarchical is its "
    "share of the total score's variance.",
    *(DATA_SET, SOURCE),
    Column("model", "`one skill`, `correlated skills` or `bifactor`", key=True),
    Column("rmsr", "Root mean square residual, over pairs that share no passage", "RMSR", 3),
    ECV,
    Column("omega_hierarchical", "The general factor's share of the total", "ω hierarchical"),
)
BIFACTOR_PARTS = Table(
    "bifactor_parts",
    "Each part in the bifactor model: the shares of its score's variance that are due to the "
    "general skill and its own together (ω), and to its own alone (ω hierarchical).",
    *(DATA_SET, SOURCE, SUBSCORE, ECV),
    Column("omega", "The share of its variance that is due to any factor", "ω"),
    Column("omega_hierarchical", "The share that is due to its own factor", "ω hierarchical"),
)
SKILL_CORRELATIONS = Table(
    "skill_correlations",
    "Correlations of the true skills, with dependent items allowed for.",
    *(DATA_SET, SOURCE, SUBSCORE, tables.OTHER_SUBSCORE),
    Column("correlation", "Free of measurement error"),
    Column("se", "Its standard error", "Standard error", 3),
)
DEPENDENT_ITEMS = Table(
    "dependent_items",
    "Pairs of items that go together more than their skills and passages explain.",
    *(DATA_SET, SOURCE, ITEM),
    Column("other_item", "The item that it depends on", "With", key=True),
    Column("residual", "Their polychoric correlation, less the model's", "Excess correlation"),
)


class SplitFit(SkillFit, Result):
    """`data` holds every sound item, also those that the pool leaves out.

    `member` marks the parts that each item counts toward. They are the model's first skills, and
    any items in no part make one more.
    """

    data: DataSet
    source: str
    member: pd.DataFrame

    @property
    def names(self) -> list[str]:
        return list(self.member.columns)

    def to_frame(self) -> pd.DataFrame:
        """The correlation of every two true skills, and its standard error.

        It is blank if too few people took both, or if one of them is a single item or passage.
        """
        se = self.model.standard_errors.loc[self.names, self.names]
        known = self.model.correlations.loc[self.names, self.names].where(se.notna())
        return tables.by_pair(["cluster", "other_cluster"], correlation=known, se=se)

    def view(self) -> Block:
        return self.model.view()


@remembered
def fit_split(data: DataSet, partition: Partition) -> SplitFit:
    """Fit each part as a skill, with all the items that it would be reported from."""
    whole = data.whole
    if partition.source == CLUSTER:
        inside = membership(on_whole_forms(data, partition.codes), len(partition.names)) > 0
        member = pd.DataFrame(inside, whole.items.index, list(partition.names))
    else:
        member = declared_parts(whole.items, partition.source)
        member = member[list(dict.fromkeys([*partition.names, *member]))]
    pattern, passages = _with_rest(member), whole.items["passage"]
    skills = fit(whole.answers, whole.pairs, whole.sampling, pattern, passages)
    return SplitFit(**vars(skills), data=whole, source=partition.source, member=member)


def _with_rest(member: pd.DataFrame) -> pd.DataFrame:
    """With one more column for any items that are in no part."""
    rest = ~member.any(axis=1)
    return member.assign(**{"(the other items)": rest}) if rest.any() else member


def compare_models(data: DataSet, partition: Partition) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The tables `model_fit` and `bifactor_parts`, for the model as it was declared.

    The shares of variance are those of the items' normal variables, as is usual for ω. Where forms
    differ, they are for the number of items that a person takes.
    """
    member = _with_rest(pd.DataFrame(partition.member > 0, columns=partition.names)).to_numpy()
    pairs, general = data.pairs, np.ones((len(member), 1), bool)
    tied, rows, parts = tied_pairs(pairs, member, data.items["passage"])[0], [], []
    patterns = {"one skill": general}
    if len(partition.names) > 1:
        patterns |= {"correlated skills": member, "bifactor": np.hstack([general, member])}
    for model, pattern in patterns.items():
        factors = fit_factors(pairs, pattern, tied, oblique := model == "correlated skills")
        rmsr = np.sqrt(np.average(factors.residuals**2, weights=pairs.weight * ~tied))
        rows.append({"model": model, "rmsr": rmsr} | ({} if oblique else _shares(factors, data, 0)))
    for k, name in enumerate(partition.names if len(rows) > 1 else []):
        parts.append({"cluster": name} | _shares(factors, data, k + 1))
    by_part = pd.DataFrame(parts, columns=BIFACTOR_PARTS.names[2:])
    return pd.DataFrame(rows).drop(columns="omega"), by_part


def _shares(factors: Factors, data: DataSet, factor: int) -> dict[str, float]:
    """For a factor's items: the general factor's ECV, their sum's ω, and its own part of ω."""
    pairs, loadings, inside = factors.pairs, factors.loadings[0], factors.pattern[:, factor]
    takers = data.sampling.w @ (given(data.answers) @ inside > 0)
    taken, within = pairs.takers * inside / takers, inside[pairs.first] & inside[pairs.second]
    common, squares = (taken @ loadings) ** 2, taken @ loadings**2
    passages = 2 * (pairs.people * factors.residuals) @ (factors.tied & within) / takers
    variance = common.sum() + taken.sum() - squares.sum() + passages
    omegas = {"omega": common.sum() / variance, "omega_hierarchical": common[factor] / variance}
    return {"ecv": squares[0] / squares.sum(), **omegas}


class Models(Result):
    """Each split fitted as correlated skills, `by_source`."""

    clusters: Clusters
    by_source: dict[str, SplitFit]

    @cached_property
    def compared(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The two tables of `compare_models`, for every split."""
        both = {s: compare_models(self.clusters.data, p) for s, p in self.clusters.splits.items()}
        return stack({s: b[0] for s, b in both.items()}), stack({s: b[1] for s, b in both.items()})

    def tables(self) -> dict[Table, pd.DataFrame]:
        fits = self.by_source.items()
        return {
            MODEL_FIT: self.compared[0],
            BIFACTOR_PARTS: self.compared[1],
            SKILL_CORRELATIONS: stack({s: fitted.to_frame() for s, fitted in fits}),
            DEPENDENT_ITEMS: stack({s: fitted.model.dependent_items for s, fitted in fits}),
        }

    def view(self) -> Block:
        if not (fits := {s: f for s, f in self.by_source.items() if len(f.names) > 1}):
            return skipped("The test is not split, so there are no skills to compare.")
        said = [
            f"The true skills behind the {SPLITS[source]} correlate {span(correlations)}."
            for source, fitted in fits.items()
            if len(correlations := fitted.to_frame()["correlation"].dropna())
        ]
        fit, parts = self.compared
        return say(
            " ".join(said) or None,
            MODEL_FIT.show(fit[fit["source"].isin(list(fits))]),
            BIFACTOR_PARTS.show(parts, most=12),
            DEPENDENT_ITEMS.show(self.tables()[DEPENDENT_ITEMS], most=12),
        )


@step
def fit_splits(clusters: Clusters) -> Models:
    """Fit the clusters found, the sections and the item types, each as correlated skills."""
    return Models(clusters, {s: fit_split(clusters.data, p) for s, p in clusters.splits.items()})
