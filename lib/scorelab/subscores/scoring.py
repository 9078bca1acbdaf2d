"""Save a study's models as plain data, and score new candidates from them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field, FiniteFloat, ValidationError, model_validator

from scorelab.data.candidates import DAMAGED, MODEL_VERSION, Candidates
from scorelab.data.candidates import MODEL_FILE as MODEL_FILE
from scorelab.errors import InputError
from scorelab.names import fold, quote, some
from scorelab.psychometrics.irt.sample import MAX_POINTS
from scorelab.psychometrics.skills.answers import FEWEST_NODES, MOST_NODES, gather
from scorelab.psychometrics.skills.model import PEOPLE, SkillModel
from scorelab.responses import Responses

if TYPE_CHECKING:
    from scorelab.subscores.value.advice import Advice

DIGITS = 6


class _Item(BaseModel):
    item: str
    skill: str
    passage: str | None
    passage_sd: Annotated[float, Field(ge=0, le=10)]
    max_score: Annotated[int, Field(ge=1, le=MAX_POINTS)]
    a: Annotated[float, Field(ge=0, le=1000)]
    d: list[FiniteFloat | None]


class _Split(BaseModel):
    """`subscores` are the skills that are written out."""

    subscores: list[str]
    skills: list[str]
    correlations: list[list[FiniteFloat]]
    shared_error: list[list[FiniteFloat]]
    nodes: Annotated[int, Field(ge=FEWEST_NODES, le=MOST_NODES)]
    items: list[_Item]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        np.linalg.cholesky(self.correlations)
        square = {np.shape(self.correlations), np.shape(self.shared_error)}
        whole = {item.skill for item in self.items} == set(self.skills) >= set(self.subscores)
        whole &= len({item.item for item in self.items}) == len(self.items)
        whole &= all(any(d is not None for d in item.d) for item in self.items)
        if square != {(len(self.skills),) * 2} or not whole:
            raise ValueError
        return self

    def model(self) -> SkillModel:
        items = pd.DataFrame([dict(item) for item in self.items]).set_index("item")
        intercepts = pd.DataFrame(items.pop("d").tolist(), items.index).add_prefix("d")
        correlations = pd.DataFrame(self.correlations, self.skills, self.skills)
        shared = np.array(self.shared_error)
        return SkillModel(
            items.join(intercepts), correlations, correlations * np.nan, shared, self.nodes
        )


class _Saved(BaseModel):
    """`chosen` are the recommended subscores, among those of `source`."""

    version: int = MODEL_VERSION
    source: str | None
    chosen: list[str]
    withheld: str
    layout: dict[str, Any]
    splits: dict[str, _Split]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        split = self.splits.get(self.source or "")
        if not set(self.chosen) <= set(split.subscores if split else []):
            raise ValueError
        return self


def model_text(advice: "Advice", responses: Responses) -> str:
    """The JSON that `score` takes: items, correlations and the files' layout; no person or key."""
    splits = {}
    for source, split in {} if advice.withheld else advice.splits.items():
        model = split.fitted.model
        table = model.items.round(DIGITS).assign(max_score=responses.items["max_score"])
        table = table.astype(object).where(table.notna(), None)
        steps = table.filter(regex=r"^d\d+$").to_numpy().tolist()
        splits[source] = _Split(
            subscores=split.fitted.names,
            skills=list(model.correlations),
            correlations=model.correlations.round(DIGITS).to_numpy().tolist(),
            shared_error=model.shared_error.round(DIGITS).tolist(),
            nodes=model.nodes,
            items=table.assign(d=steps).reset_index().to_dict("records"),  # type: ignore[arg-type]
        )
    chosen = list(advice.recommendations.query("chosen")["cluster"])
    saved = _Saved(
        source=advice.source,
        chosen=chosen,
        withheld=advice.withheld,
        layout=responses.layout,
        splits=splits,
    )
    return saved.model_dump_json() + "\n"


def score(model: Mapping[str, Any], candidates: Candidates, source: str | None) -> pd.DataFrame:
    """A row for each candidate: each subscore and its `_se`.

    `model` is the content of a study's `scoring_model.json`. The subscores are those that it
    chose, or all those of another `source`.
    """
    try:
        saved = _Saved.model_validate(model)
    except ValidationError:
        raise InputError(DAMAGED) from None
    split, names = _pick(saved, source)
    fitted = split.model()
    places = [2 * split.skills.index(name) + end for name in names for end in (0, 1)]
    scores = np.empty((len(candidates.people), len(places)))
    for table in candidates.scores.values():
        columns = fitted.items.index.get_indexer(table.columns)
        counted = columns >= 0  # the study left the others out
        for start in range(0, len(table), PEOPLE):
            part = table.iloc[start : start + PEOPLE]
            block = np.arange(len(part)), columns[counted], part.to_numpy()[:, counted]
            answers = gather([block], (len(part), len(fitted.items)))
            scores[part.index] = fitted.score_answers(answers)[:, places]
    headings = [f"{name}{end}" for name in names for end in ("", "_se")]
    return pd.DataFrame(scores, columns=headings, copy=False)


def _pick(saved: _Saved, source: str | None) -> tuple[_Split, list[str]]:
    if saved.withheld:
        raise InputError(
            f"The study gives no scores ({saved.withheld}). Mend what its report names, and run "
            "it again."
        )
    sources = some(list(saved.splits))
    if source is None and saved.source is None:
        raise InputError(
            "The study recommends no subscores, so report the total. To score some all the same, "
            f"name one of {sources} with --subscores."
        )
    if (split := saved.splits.get(fold(source or saved.source or ""))) is None:
        raise InputError(f"--subscores: the study has no {quote(source or '')}. It has {sources}.")
    return split, split.subscores if source else saved.chosen
