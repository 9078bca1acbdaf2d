"""One form, and each of its sections, in the shape that the checks work on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import betainc

from scorelab.psychometrics.checks.result import Check, Outcome
from scorelab.psychometrics.sampling import Sampling
from scorelab.responses import MIN_GROUP, Form, Responses

Mask = NDArray[np.bool_]
FALSE_ALARMS = 1e-3  # the chance, for each check of a whole study, that noise alone sets it off


class Sheet:
    """A form's answers while they are checked: items, in the order of the test, by people.

    `points` is 0 wherever `given` is False, and `withdraw` is the only way to change them. `parts`
    are the sections, and `level` is the significance level for one of them. `groups` has the
    members of every subgroup that is large enough to be named. `declared` has each item's section
    and highest score.
    """

    def __init__(
        self, name: str, responses: Responses, keep_raw_scores: bool, declared: dict
    ) -> None:
        self.name, self.responses, self.keep_raw_scores = name, responses, keep_raw_scores
        self.form = form = responses.forms[name]
        self.order = np.argsort(responses.positions(name).array)
        self.items = form.scores.columns.to_numpy()[self.order]
        sections, top = zip(*map(declared.__getitem__, self.items), strict=True)
        self.sections, self.top = np.array(sections, dtype=object), np.array(top)
        self.points = form.scores.to_numpy(dtype=np.float32).T[self.order]
        self.given = ~np.isnan(self.points)
        np.putmask(self.points, ~self.given, 0)
        self.omitted, self.unreached = np.zeros((2, *self.given.shape), bool)
        if form.omitted is not None:
            self.omitted = form.omitted.T[self.order]
        self.sampling, self.changed = form.sampling, False
        self.parts = [
            Part(self, s, np.flatnonzero(self.sections == s)) for s in dict.fromkeys(sections)
        ]
        self.whole = Part(self, None, np.arange(len(top))) if self.parts[1:] else self.parts[0]
        self.level = FALSE_ALARMS / len(responses.forms) / len(self.parts)
        self.groups: dict[tuple[str, str], Mask] = {}
        for variable, column in form.background.items():
            codes, names = column.array.codes, column.array.categories.tolist()
            for code in np.flatnonzero(np.bincount(codes + 1)[1:] >= MIN_GROUP):
                self.groups[str(variable), str(names[code])] = codes == code

    def withdraw(self, items: NDArray, where: Mask) -> None:
        """Count these answers as not given. `where` is people, or these items by people."""
        self.points[items] *= ~where
        self.given[items] &= ~where
        self.changed = True

    def close(self) -> Form:
        """The form as it now stands. The working copies of its answers are freed."""
        form = self.form
        if self.changed:
            values = np.where(self.given, self.points, np.nan)[np.argsort(self.order)].T
            form = replace(form, scores=pd.DataFrame(values, *form.scores.axes, copy=False))
        del self.points, self.given, self.omitted, self.unreached
        return form


@dataclass(frozen=True, eq=False)
class Part:
    """Some of a sheet's items: one section, or all of them if `section` is None."""

    sheet: Sheet
    section: str | None
    items: NDArray[np.intp]

    def take(self, values: NDArray) -> NDArray:
        """This part's rows of an array over all items; not a copy, if they stand together."""
        first, last = self.items[0], self.items[-1] + 1
        return values[first:last] if last - first == len(self.items) else values[self.items]

    @property
    def points(self) -> NDArray[np.float32]:
        return self.take(self.sheet.points)

    @property
    def given(self) -> Mask:
        return self.take(self.sheet.given)

    def populations(self) -> Iterator[tuple[tuple[str, str] | None, str, Mask]]:
        """Everyone who sat this part, then those of each subgroup, with words for them."""
        present = np.asarray(self.given.any(axis=0))
        yield None, "people", present
        for (variable, group), members in self.sheet.groups.items():
            yield (variable, group), f"people in “{group}” ({variable})", members & present

    def check(self, name: str, outcome: Outcome, detail: str, **more: Any) -> Check:
        """A finding about this part, led by its place as far as the study has several."""
        places = [f"form {self.sheet.name}"] if len(self.sheet.responses.forms) > 1 else []
        if self is not self.sheet.whole:
            places.append(f"section {self.section}")
        detail = f"{', '.join(places)}: {detail}" if places else detail
        more["count"] = int(more.get("count", len(more.get("items", ()))))
        detail = detail[0].upper() + detail[1:]
        return Check(name, outcome, detail, self.section, self.sheet.name, **more)


def beyond(hits: float, misses: float, share: float, level: float, effect: float = 1.0) -> bool:
    """Whether the share of hits is above `share` beyond noise, by the binomial distribution."""
    return bool(hits > 0 and betainc(hits / effect, misses / effect + 1, share) < level)


def design_effect(values: NDArray, sampling: Sampling) -> float:
    """How many times weights and clusters multiply the variance of the mean of `values`."""
    if (sampling.weights is None and sampling.clusters is None) or not len(values):
        return 1.0
    deviations = values - np.average(values, weights=sampling.w)
    simple = sampling.w @ deviations**2
    actual = sampling.covariance((sampling.w * deviations)[:, None]).item()
    return max(1.0, actual / simple) if simple > 0 else sampling.n / sampling.effective_n
