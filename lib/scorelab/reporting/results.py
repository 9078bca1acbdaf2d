"""What every step of a study returns: a value that knows its settings, and shows itself."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from enum import IntEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, dataclass_transform

import pandas as pd

from scorelab.reporting.blocks import Block, Source, for_jupyter
from scorelab.reporting.declarations import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REPR_LINES = 14


class Urgency(IntEnum):
    """The order of the findings, and of the steps that they call for."""

    FAILED = 0
    ACT = 1
    CAUTION = 2
    OPEN = 3
    CLEAR = 4
    ASSUMED = 5
    BACKGROUND = 6


class Finding(NamedTuple):
    """A paragraph of the report, with the tables and figures that it cites and what to do.

    A study may add the `lead` to its headline.
    """

    urgency: Urgency
    topic: str
    text: str | Block
    evidence: tuple[Block | None, ...] = ()
    step: str | Block | None = None
    lead: str | None = None


class _FromSources:
    """The settings of a result that has no such field are those of what it was made from."""

    def __get__(self, result: "Result | None", owner: type) -> Any:
        if result is None:  # This tells `dataclass` that such a field has no default.
            raise AttributeError("settings")
        return next((s.settings for s in result.sources() if s.settings is not None), None)


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
class Result:
    """The base of results. Each subclass is a frozen dataclass of the fields that it declares.

    It keeps the results that it was made from as fields, or else a `settings` field. A field
    that holds a result of other data, such as a second sample's, is a `field(compare=False)`.
    """

    settings: Any = _FromSources()

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, repr=False, eq=False)(cls)

    def view(self) -> Block:
        """What it shows in a notebook and on the method page: a sentence and a short table."""
        raise NotImplementedError

    def tables(self) -> Mapping[Table, pd.DataFrame]:
        """What a study saves of it."""
        return {}

    def findings(self) -> list[Finding]:
        """What it adds to a study's report."""
        return []

    def sources(self) -> Iterator["Result"]:
        """The results that it was made from."""
        held = (getattr(self, f.name) for f in fields(self) if f.compare)  # type: ignore[arg-type]
        return (value for value in held if isinstance(value, Result))

    @cached_property
    def shown(self) -> Block:
        """The `view`, kept so that its figures are drawn once."""
        return self.view()

    @property
    def data_source(self) -> Source:
        return "Simulated" if self.settings is not None and self.settings.simulated else None

    def __repr__(self) -> str:
        lines = self.shown.text.splitlines()
        mark = [f"[{self.data_source}]"] if self.data_source else []
        more = ["…"] if len(lines) > REPR_LINES else []
        return "\n".join([*mark, *lines[:REPR_LINES], *more])

    def _repr_html_(self) -> str:
        return for_jupyter(self.shown.rendered(self.data_source))

    def _ipython_display_(self) -> None:
        """Jupyter would print a fault in `_repr_html_` and go on. This one stops the cell."""
        from IPython.display import display

        display({"text/plain": repr(self), "text/html": self._repr_html_()}, raw=True)


class Plotted(Result):
    """A result that a picture helps. It defines `draw`."""

    def draw(self) -> "Figure":
        raise NotImplementedError

    def plot(self) -> "Figure":
        """A new matplotlib Figure of this result."""
        figure = self.draw()
        if self.data_source:
            figure.suptitle(f"{figure.get_suptitle()} ({self.data_source} data)".strip())
        return figure


class Illustration(Result):
    """A figure that a notebook drew `of` a result. Given to `conclude`, it is saved too."""

    of: Result
    block: Block

    def view(self) -> Block:
        return self.block
