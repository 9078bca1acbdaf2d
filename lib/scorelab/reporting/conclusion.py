"""A study's conclusion: a function of its results, which one call publishes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from scorelab.errors import InputError, StaleResult
from scorelab.prose import listed
from scorelab.reporting import blocks
from scorelab.reporting.blocks import Block, Content, cite, coded, for_jupyter, run_on, say, wrap
from scorelab.reporting.declarations import Table
from scorelab.reporting.results import Finding, Result, Urgency

Kind = TypeVar("Kind", bound=Result)
AGAIN = "Run all the cells again, in order."


class Parts:
    """The results of one run. `parts[Links]` is the one of that class.

    Raises InputError if a class in `needs` is missing, or if a result was made with other
    settings, or from an earlier version of another result.
    """

    def __init__(self, settings: Any, results: Iterable[Result], needs: Iterable[type]) -> None:
        self.settings, self._results = settings, tuple(results)
        if strays := [type(r).__name__ for r in self._results if not isinstance(r, Result)]:
            raise InputError(f"The conclusion takes the steps' results, and not a {strays[0]}.")
        self._by_kind = {type(result): result for result in self._results}
        if missing := [kind.__name__ for kind in needs if kind not in self._by_kind]:
            raise InputError(f"The conclusion lacks {listed(missing)}. Give it every result.")
        for result in self._results:
            self._check(result)

    def __getitem__(self, kind: type[Kind]) -> Kind:
        return self._by_kind[kind]  # type: ignore[return-value]

    def __contains__(self, kind: type) -> bool:
        return kind in self._by_kind

    def __iter__(self) -> Iterator[Result]:
        return iter(self._results)

    def findings(self) -> list[Finding]:
        """Those of every part, the most urgent first."""
        return sorted((f for part in self for f in part.findings()), key=lambda f: f.urgency)

    def _check(self, result: Result) -> None:
        name = type(result).__name__
        if result.settings is not self.settings:
            now, then = dict(self.settings), dict(result.settings or {})
            changed = [f"`{key}`" for key in now if repr(now[key]) != repr(then.get(key))]
            which = f" (they differ in {listed(changed, most=3)})" if changed else ""
            raise StaleResult(f"The {name} result was made with earlier settings{which}. {AGAIN}")
        waiting = list(result.sources())
        while waiting:
            source = waiting.pop()
            if type(source) not in self._by_kind:
                waiting += source.sources()
            elif not any(source is part for part in self):
                earlier = type(source).__name__
                raise StaleResult(f"The {name} result was made from an earlier {earlier}. {AGAIN}")


class Study(Result):
    """What a study concluded, as its report shows it. `publish` writes the output folder.

    The `headline` answers the `question`. Then come the `steps`, by default those that the
    findings call for, what was `found`, anything `more`, and all the evidence that these cite.
    `files` holds any other text to save, by its file's name.
    """

    parts: Parts
    question: str
    headline: str | Block
    found: Sequence[Finding]
    steps: Sequence[str | Block] | None = None
    more: Content = None
    files: Mapping[str, str] | None = None

    @property
    def settings(self) -> Any:  # type: ignore[override]
        return self.parts.settings

    def findings(self) -> list[Finding]:
        return list(self.found)

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {table: frame for part in self.parts for table, frame in part.tables().items()}

    def view(self) -> Block:
        asked = [f.step for f in self.found if f.step] if self.steps is None else self.steps
        steps = {s.text: s for s in (coded(s) if isinstance(s, str) else s for s in asked)}
        advice = steps and say(wrap("h3", "next", "What to do"), list(steps.values()))
        answer = wrap("div", "findings", say(wrap("p", "headline", self.headline), advice or None))
        found = self.found and say(wrap("h2", "", "What was found"), *map(_paragraph, self.found))
        body = say(answer, found or None, self.more)
        only_cited = any(each.place not in body.html for each in body.exhibits)
        return say(body, only_cited and wrap("h2", "", "Evidence"))

    def _repr_html_(self) -> str:
        return for_jupyter(blocks.numbered(self.shown.rendered(self.data_source)))

    def publish(self, output_dir: str | Path | None) -> "Study":
        """Write the report, tables, figures and run.json, all or none. None writes nothing."""
        if output_dir is not None:
            from scorelab.run.publishing import publish

            publish(self, Path(output_dir).expanduser())
        return self


def _paragraph(finding: Finding) -> Block:
    text = coded(finding.text) if isinstance(finding.text, str) else finding.text
    topic = run_on([wrap("b", "topic", f"{finding.topic}."), cite(text, *finding.evidence)])
    kind = "urgent" if finding.urgency <= Urgency.ACT else finding.urgency.name.lower()
    return wrap("div", f"finding {kind}", topic)
