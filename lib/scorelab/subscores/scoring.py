"""Save a study's models as plain data, and score new candidates from them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field, FiniteFloat, model_validator

from scorelab.data.candidates import DAMAGED, MODEL_VERSION, Candidates
from scorelab.errors import InputError
from scorelab.names import fold, quote, some
from scorelab.psychometrics.checks import Screened
from scorelab.psychometrics.checks.result import NEVER_GIVEN, TIME_LIMIT
from scorelab.psychometrics.irt.sample import MAX_POINTS
from scorelab.psychometrics.skills.answers import FEWEST_NODES, MOST_NODES
from scorelab.psychometrics.skills.model import SkillModel, scale_numbers

if TYPE_CHECKING:
    from scorelab.subscores.value.advice import Advice

DIGITS = 6


class _Item(BaseModel):
    item: str
    loadings: Annotated[dict[str, Annotated[FiniteFloat, Field(ge=0)]], Field(min_length=1)]
    passage: str | None
    passage_sd: Annotated[float, Field(ge=0, le=10)]
    max_score: Annotated[int, Field(ge=1, le=MAX_POINTS)]
    a: Annotated[float, Field(ge=0, le=1000)]
    d: list[FiniteFloat | None]


class _Split(BaseModel):
    """`subscores` are the skills that can be written out, each with the items of its raw score.

    Those that are `augmented` borrow from the other skills.
    """

    subscores: dict[str, list[str]]
    augmented: list[str]
    skills: list[str]
    correlations: list[list[FiniteFloat]]
    shared_error: list[list[FiniteFloat]]
    halo: list[list[Annotated[float, Field(gt=-10, lt=1)]]] = []
    nodes: Annotated[int, Field(ge=FEWEST_NODES, le=MOST_NODES)]
    items: list[_Item]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        np.linalg.cholesky(self.correlations)
        pattern = self.model().loadings.notna()
        own = {skill for item in self.items if len(item.loadings) == 1 for skill in item.loadings}
        whole = own == set(self.skills) >= set(self.subscores) and pattern.index.is_unique
        whole &= all(set(item.loadings) <= own for item in self.items)
        whole &= all(any(d is not None for d in item.d) for item in self.items)
        scales = scale_numbers(pattern.to_numpy()).max() + 1
        whole &= np.shape(self.halo) in [(0,), np.shape(self.correlations)]
        if not whole or np.shape(self.shared_error) != (scales, scales):
            raise ValueError
        return self

    def model(self) -> SkillModel:
        items = pd.DataFrame([dict(item) for item in self.items]).set_index("item")
        intercepts = pd.DataFrame(items.pop("d").tolist(), items.index).add_prefix("d")
        loadings = pd.DataFrame(items.pop("loadings").tolist(), items.index, self.skills, float)
        correlations = pd.DataFrame(self.correlations, self.skills, self.skills)
        items, unsaved = items.join(intercepts), (correlations * np.nan, pd.DataFrame())
        shared, halo = np.array(self.shared_error), np.array(self.halo) if self.halo else None
        return SkillModel(items, loadings, correlations, *unsaved, shared, self.nodes, halo)


class _Saved(BaseModel):
    """`chosen` are the subscores of `source` that go to people. `total` lists the total's items."""

    version: int = MODEL_VERSION
    source: str | None
    chosen: list[str]
    withheld: str
    total: list[str]
    layout: dict[str, Any]
    splits: dict[str, _Split]


def model_text(advice: "Advice", responses: Screened) -> str:
    """The JSON that `score` takes: items, correlations and the files' layout; no person or key."""
    from scorelab.subscores.sample.data_sets import LeftOut
    from scorelab.subscores.structure.clusters import declared_parts
    from scorelab.subscores.value.verdicts import FOR_PEOPLE, Report

    # An item that everybody gets right tells a model nothing, but its points count.
    left_out = advice.data.whole.left_out
    counted = responses.items.drop(index=left_out.index[~left_out.isin(list(LeftOut))])
    unfair = [item for c in responses.checks if c.name == NEVER_GIVEN for item in c.items]
    counted = counted[~counted.index.isin(unfair)]
    timed = any(check.name == TIME_LIMIT and check.count for check in responses.checks)
    splits = {}
    for source, split in {} if advice.data.withheld else advice.splits.items():
        model, verdicts = split.fitted.model, split.verdicts
        member = declared_parts(counted, source) if source in counted else split.fitted.member
        table = model.items.round(DIGITS).assign(max_score=responses.items["max_score"])
        table = table.astype(object).where(table.notna(), None)
        table["d"] = table.filter(regex=r"^d\d+$").to_numpy().tolist()
        loadings = model.loadings.round(DIGITS).to_dict("records")
        table["loadings"] = [{k: v for k, v in row.items() if not np.isnan(v)} for row in loadings]
        splits[source] = _Split(
            subscores={name: list(member.index[member[name]]) for name in split.fitted.names},
            augmented=list(verdicts["cluster"][verdicts["recommendation"] == Report.AUGMENTED]),
            skills=list(model.correlations),
            correlations=model.correlations.round(DIGITS).to_numpy().tolist(),
            shared_error=model.shared_error.round(DIGITS).tolist(),
            halo=split.halo.fillna(0).round(DIGITS).to_numpy().tolist(),
            nodes=model.nodes,
            items=table.reset_index().to_dict("records"),  # type: ignore[arg-type]
        )
    chosen = advice.recommendations.query("chosen")
    saved = _Saved(
        source=advice.source,
        chosen=list(chosen["cluster"][chosen["recommendation"].isin(FOR_PEOPLE)]),
        withheld=advice.data.withheld,
        total=list(counted.index),
        layout=responses.layout | {"timed": timed},
        splits=splits,
    )
    return saved.model_dump_json() + "\n"


def score(model: Mapping[str, Any], candidates: Candidates, source: str | None) -> pd.DataFrame:
    """A row for each candidate: each subscore with its `_se` and `_raw` points, and the total.

    `model` is the content of a study's `scoring_model.json`. The subscores are those that it
    chose for individuals, or all those of another `source`.
    """
    try:
        saved = _Saved.model_validate(_from_version_1(model) if model["version"] == 1 else model)
        chosen = {name: saved.splits[saved.source or ""].subscores[name] for name in saved.chosen}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(DAMAGED) from None
    if saved.withheld:
        raise InputError(
            f"The study gives no scores ({saved.withheld}). Mend what its report names, and run "
            "it again."
        )
    split = saved.splits.get(fold(source or saved.source or ""))
    if source and split is None:
        sources = some(list(saved.splits))
        raise InputError(f"--subscores: the study has no {quote(source)}. It has {sources}.")
    names = split.subscores if split and source else chosen
    sums = {f"{name}_raw": items for name, items in names.items()} | {"total": saved.total}
    skills, forms = split.model() if split and names else None, []
    for table in (every.filter(saved.total) for every in candidates.scores.values()):
        points = {n: table.filter(items).sum(axis=1, min_count=1) for n, items in sums.items()}
        forms.append(pd.DataFrame(points, dtype=float) * candidates.unit)
        if split and skills:
            borrow = np.isin(split.skills, split.augmented)
            scaled = skills.score_form(table.filter(skills.items.index), borrow)
            wanted = [2 * split.skills.index(name) + end for name in names for end in (0, 1)]
            forms[-1] = pd.concat([scaled.iloc[:, wanted], forms[-1]], axis=1)
    scores = pd.concat(forms).reindex(range(len(candidates.people)))
    if scores.columns.has_duplicates:
        twice = quote(scores.columns[scores.columns.duplicated()][0])
        raise InputError(f"Two columns would be named {twice}. Rename that section of the study.")
    return scores


def _from_version_1(model: Mapping[str, Any]) -> dict[str, Any]:
    """Each of its items had one skill, and every score borrowed. So they give the same scores."""
    splits = {}
    for source, split in model["splits"].items():
        items, names = split["items"], split["subscores"]
        splits[source] = split | {
            "subscores": {n: [item["item"] for item in items if item["skill"] == n] for n in names},
            "augmented": names,
            "items": [item | {"loadings": {item["skill"]: 1}} for item in items],
        }
    total = {item["item"] for split in splits.values() for item in split["items"]}
    return {**model, "splits": splits, "total": sorted(total)}
