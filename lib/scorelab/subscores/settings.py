"""The keys of a subscore study."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainValidator, TypeAdapter

from scorelab.data.items import Item
from scorelab.data.scoring import ANY_NUMBER
from scorelab.data.settings import Count, Name, Names, ResponseSettings, choice, repeats

Share = Annotated[float, Field(gt=0, lt=1)]
Rotation = Literal["geomin", "oblimin", "promax", "varimax"]
MOST_SECTIONS = 40


def _forms(value: Any) -> int | list[str]:
    if isinstance(value, int) or (isinstance(value, str) and value.isdigit()):
        return 0 if int(value) == 0 else TypeAdapter(Count).validate_python(value)
    return TypeAdapter(Names).validate_python(value)


@dataclass(frozen=True)
class Demands:
    """The least reliability, and the fewest items, of a subscore that a programme would report."""

    reliability: float = 0.7
    items: int = 5


class SubscoreSettings(ResponseSettings):
    study: Literal["subscore_structure"] = "subscore_structure"
    section_scores: dict[Name, Share] | None = None
    pool_size: Count | None = None
    forms: Annotated[Any, PlainValidator(_forms)] = None
    correlation: Annotated[Literal["polychoric", "pearson"], BeforeValidator(choice)] = "polychoric"
    dimensions: Count | None = None
    rotation: Annotated[Rotation, BeforeValidator(choice)] = "geomin"
    clusters: Count | None = None
    replications: Annotated[int, Field(ge=1, le=10_000)] = 100
    min_reliability: Share = Demands.reliability
    min_items: Count = Demands.items

    @property
    def demands(self) -> Demands:
        return Demands(self.min_reliability, self.min_items)

    def conflicts(self) -> list[str]:
        found = super().conflicts()
        if self.section_scores is None:
            return found
        if not 2 <= len(self.section_scores) <= MOST_SECTIONS:
            found.append(
                f"`section_scores` needs 2 to {MOST_SECTIONS} columns, each with its reliability, "
                "as in {Reading: 0.91, Listening: 0.88}."
            )
        if self.items is not None:
            found.append("`section_scores` takes the place of `items`. Remove one.")
        return found + repeats("section_scores", list(self.section_scores))

    def sum_columns(self) -> list[Item]:
        return [Item(name, name, name, min_score=ANY_NUMBER) for name in self.section_scores or ()]
