"""How harshly each rater marks, and how much of a score is the rater.

A *script* is one person's work on one task, and a *rating* one rater's marks for it. A rating's
total is fitted as person + task − severity, by least squares. People's effects are fixed, so
nothing is assumed about whose scripts went to whom. Raters are then compared only where they marked
the same people, and no result moves if all of one person's marks do.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

from scorelab import reporting
from scorelab.prose import listed
from scorelab.psychometrics.sampling import ALPHA, Array, Sampling, holm, two_sided
from scorelab.reporting import Block, Column, Finding, Plotted, Result, Table, Urgency
from scorelab.responses import MIN_GROUP, Responses

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SCRIPT, RATING = ["person", "task"], ["person", "task", "rater"]
ZERO = 1e-7
UNCONNECTED = 0.1  # of their ratings from other panels, at which two groups are not compared
NOTABLE = 0.5  # points of a task: enough to change a rounded mark
MOST_PANELS = 6

SECTION = Column("section", "The section", key=True)
RATERS = Table(
    "raters",
    f"Each rater who marked at least {MIN_GROUP} people.",
    SECTION,
    Column("rater", "The rater", key=True),
    Column("n", "Scripts marked; a script is one person's work on one task", "Scripts"),
    Column("severity", "Points a task that they give below their panel's mean; positive is harsh"),
    Column("se", "Its standard error"),
    Column("agreement", "Share of their marks that a second rater matched exactly", percent=True),
    Column("panel", "Raters can be compared only within a panel, and not at all without one"),
    Column("stands_out", f"Whether the severity is beyond chance, and {NOTABLE} points or more"),
)
VARIANCE = Table(
    "rating_variance",
    "What the variance of the rated scores is made of.",
    SECTION,
    Column("points", "The points of a task, on average", "Points a task", digits=0),
    Column("person", "The person's share: the reliability", percent=True),
    Column("task", "The share from doing better on some tasks than on others", percent=True),
    Column("rater", "The raters' share: severity, impressions and inconsistency", percent=True),
    Column("person_twice", "The person's with two raters", "If marked twice", percent=True),
)


def criterion_marks(responses: Responses, others: bool = False) -> tuple[pd.DataFrame, Sampling]:
    """The marks of the people analysed, less each item's mean on the form; and those people.

    `person` numbers them, one form after another, and then the `others` in the file, if wanted.
    """
    assert responses.ratings is not None
    forms, marks = responses.forms, responses.ratings
    ids = [pd.DataFrame({"form": name, "id": form.persons}) for name, form in forms.items()]
    who = pd.concat([*ids, marks[["form", "id"]]] if others else ids).drop_duplicates()
    who = who.astype({"form": marks["form"].dtype}).assign(person=np.arange(len(who)))
    marks = marks.merge(who)
    marks["points"] -= marks.groupby(["form", "item"])["points"].transform("mean")
    return marks, Sampling.concat([form.sampling for form in forms.values()])


def _numbered(table: pd.DataFrame, keys: list[str]) -> NDArray[np.intp]:
    """Each row's combination of these columns, numbered from 0 in sorted order."""
    return table.groupby(keys).ngroup().to_numpy()


def _indicators(codes: NDArray, values: NDArray | None = None) -> csr_array:
    """Rows by groups, with 1 or the row's value where it belongs."""
    values = np.ones(len(codes)) if values is None else values
    return csr_array((values, codes, np.arange(len(codes) + 1)))


def totals(marks: pd.DataFrame) -> pd.DataFrame:
    """A row a rating of one section, with its `total` as if all tasks had equal points.

    `worth` turns that back into the task's own points. A criterion that a rater left blank is
    filled in from their others. `share` is the rating's part in its script's mark.
    """
    tasks = marks.drop_duplicates("item").groupby("task")["top"].sum()
    rated = marks.groupby(["form", *RATING, "rescored"])[["points", "top"]].sum().reset_index()
    script, counted = _numbered(rated, SCRIPT), ~rated["rescored"].to_numpy()
    return rated.assign(
        total=rated["points"] / rated["top"] * tasks.mean(),
        worth=tasks.reindex(rated["task"]).to_numpy() / tasks.mean(),
        share=counted / np.bincount(script, counted)[script],
    )


class Gap(NamedTuple):
    """How many `points` harsher some people's marking was than others'; NaN if that is unknown.

    Between two forms, it may rest on `rescored` scripts, and be `used` to mend their link.
    """

    points: float = np.nan
    se: float = np.nan
    p: float = np.nan
    rescored: int = 0
    used: bool = False


class Severities:
    """The fit to one section's `totals`, whose columns `raters` and `tasks` say which each is of.

    `panel` numbers the sets of raters whom the marking plan connects. Only contrasts of `severity`
    within a panel have a meaning.
    """

    def __init__(self, rated: pd.DataFrame, raters: list[str], tasks: list[str]) -> None:
        self.rated, self.rater = rated, _numbered(rated, raters)
        person, count = _numbered(rated, ["person"]), self.rater.max() + 1
        design = hstack([-_indicators(self.rater), _indicators(_numbered(rated, tasks))], "csr")
        size, total = np.bincount(person), rated["total"].to_numpy()

        def within_person(values: Array) -> Array:
            return values - (np.bincount(person, values) / size)[person]

        explained = _indicators(person, size[person] ** -0.5).T @ design
        values, vectors = np.linalg.eigh((design.T @ design - explained.T @ explained).toarray())
        seen = values > ZERO
        inverse = vectors[:, seen] / values[seen] @ vectors[:, seen].T
        effects = inverse @ (design.T @ within_person(total))
        residual, comparisons = within_person(total - design @ effects), len(total) - len(size)
        influence = _indicators(person, residual).T @ design
        sandwich = inverse @ (influence.T @ influence) @ inverse * comparisons
        both = np.array([inverse * (residual @ residual), sandwich])[:, :count, :count]
        self.severity, self.covariances = effects[:count], both / max(comparisons - seen.sum(), 1)
        # Raters are connected if they are alike in every direction that the ratings cannot see.
        blind = vectors[:count, ~seen] @ np.random.default_rng(0).normal(size=(~seen).sum())
        self.panel = (np.abs(blind[:, None] - blind) < ZERO).argmax(axis=1)

    def contrast(self, weights: Array) -> tuple[Array, Array]:
        """Weighted sums of severities, one a row, and their standard errors.

        The sandwich allows for halo and for erratic raters, but is blind where a comparison rests
        on a few scripts, so the larger of the two errors is taken.
        """
        variances = (weights @ self.covariances * weights).sum(axis=-1)
        return weights @ self.severity, np.sqrt(variances.max(axis=0).clip(0))

    def gap(self, people: Sampling, some: NDArray, others: NDArray) -> Gap:
        """The severity that `some` people met, summed over their scripts, less that of `others`.

        It is unknown if the two met different panels. Its test allows for the luck of the draw.
        """
        parts = (self.rated["share"] * self.rated["worth"]).to_numpy()
        shape = people.n, len(self.panel)
        loads = csr_array((parts, (self.rated["person"], self.rater)), shape)
        marked = people.w * (loads.sum(axis=1) > 0)
        first, second = (marked * side / max(marked @ side, ZERO) for side in (some, others))
        contrast, used = (first - second) @ loads, loads.sum(axis=0)
        by_panel = np.bincount(self.panel, contrast)
        if np.abs(by_panel).sum() / 2 >= UNCONNECTED * (first @ loads).sum():
            return Gap()
        within = used / np.bincount(self.panel, used)[self.panel].clip(ZERO)
        points, se = map(float, self.contrast(contrast - within * by_panel[self.panel]))
        met = loads @ (self.severity - np.bincount(self.panel, within * self.severity)[self.panel])
        luck = people.covariance(first * (met - first @ met) - second * (met - second @ met))
        return Gap(points, se, two_sided(points, float(np.sqrt(se**2 + luck)), people.df))


def pairs(rated: pd.DataFrame, values: Array, people: Sampling, fold: NDArray) -> Array:
    """The weight, mean product and half mean squared difference of pairs of a person's ratings.

    `values` are ratings by scores, NaN where a rating has none. Each result is kinds by samples by
    scores by scores. The kinds differ in the rater, the task, and both. The first sample is
    everybody, and each other leaves out a `fold`. A mean of under 10 people's worth is NaN.
    """
    # Sums over the pairs that share each of these, added and taken away, give each kind of pair.
    sharing = ["person"], SCRIPT, ["person", "rater"], RATING
    kinds = [[0, 1, 0, -1], [0, 0, 1, -1], [1, -1, -1, 1]]
    given, values = ~np.isnan(values), np.nan_to_num(values)
    sums = np.zeros((len(sharing), 3, fold.max() + 1, values.shape[1], values.shape[1]))
    for total, keys in zip(sums, sharing, strict=True):
        person = rated.groupby(keys)["person"].first().to_numpy()
        summing = _indicators(_numbered(rated, keys), rated["share"].to_numpy()).T
        moments = np.array([summing @ each for each in (given, values, values**2)])
        moments *= np.sqrt(people.w[person, None])
        for k in range(total.shape[1]):
            count, first, second = moments[:, fold[person] == k]
            squares = (second.T @ count + count.T @ second) / 2
            total[:, k] = count.T @ count, first.T @ first, squares - first.T @ first
    sums = np.tensordot(kinds, sums, 1)
    whole = sums.sum(axis=2, keepdims=True)
    weight, *means = np.concatenate([whole, whole - sums], axis=2).swapaxes(0, 1)
    enough = np.where(weight[:, :1] >= MIN_GROUP, weight.clip(ZERO), np.nan)
    return np.array([weight.clip(0), *(means / enough)])


def _variance_shares(rated: pd.DataFrame, people: Sampling) -> list[float]:
    """The person's, task's and rater's shares of a score, and the person's if marked twice.

    Two ratings of a person differ more if their tasks do, and more if their raters do, and each
    increase is a variance. All are NaN without second marking. With one task, its share is NaN,
    and lies within the person's.
    """
    gaps = pairs(rated, rated[["total"]].to_numpy(), people, np.zeros(people.n, int))[2]
    by_rater, by_task, by_both = gaps[:, 0, 0, 0]
    part = rated["share"] / rated.groupby("person")["share"].transform("sum")
    weight = people.w[rated["person"]] * part

    def reach(keys: list[str]) -> float:
        """The part of a person's score that one such unit holds, on average."""
        return np.average(part.groupby(_numbered(rated, keys)).transform("sum"), weights=weight)

    task = np.clip(by_both - by_rater, 0, None)
    person = (np.cov(rated["total"], aweights=weight) - np.nan_to_num(task) - by_rater).clip(0)
    lasting = np.nan_to_num(np.clip(by_both - by_task, 0, by_rater))  # severity and halo
    rater = lasting * reach(["person", "rater"]) + (by_rater - lasting) * reach(RATING)
    task *= reach(SCRIPT)
    whole = person + np.nan_to_num(task) + rater
    saved = rater / 2 * np.average(rated["share"] == 1, weights=weight * part)
    return [person / whole, task / whole, rater / whole, person / (whole - saved)]


def _rater_table(marks: pd.DataFrame, rated: pd.DataFrame) -> pd.DataFrame:
    """One section's raters who marked at least 10 people, each against the mean of their panel.

    A severity or an agreement that would rest on fewer than 10 people is missing.
    """
    fit = Severities(rated, ["rater"], ["form", "task"])
    met = rated.drop_duplicates(["person", "rater"])
    table = met.duplicated("person", keep=False).groupby(met["rater"]).agg(["size", "sum"])
    placed = table["sum"].to_numpy() >= MIN_GROUP
    peers = (fit.panel[:, None] == fit.panel) & placed
    severity, se = fit.contrast(np.eye(len(peers)) - peers / peers.sum(axis=1).clip(1)[:, None])
    found = pd.DataFrame({"severity": severity, "se": se, "panel": fit.panel}, table.index)
    found = found[placed & (peers.sum(axis=1) > 1)]
    found["panel"] = found["panel"].rank(method="dense").astype("Int64")
    table = table.assign(n=np.bincount(fit.rater), agreement=_agreement(marks)).join(found)
    return table[table["size"] >= MIN_GROUP].reset_index().astype({"rater": "str"})


def _agreement(marks: pd.DataFrame) -> pd.Series:
    """The share of each rater's marks that another rater of the same script matched exactly."""

    def others(keys: list[str]) -> NDArray:
        every, own = _numbered(marks, keys), _numbered(marks, [*keys, "rater"])
        return np.bincount(every)[every] - np.bincount(own)[own]

    seconds = others(["person", "item"])
    matched = others(["person", "item", "points"]) / seconds.clip(1)
    shared = marks.assign(matched=matched)[seconds > 0].groupby("rater")
    return shared["matched"].mean().where(shared["person"].nunique() >= MIN_GROUP)


class Raters(Plotted):
    """The `table` of raters, and the shares of `variance`. Both are empty without ratings."""

    of: Result | Responses
    table: pd.DataFrame
    variance: pd.DataFrame

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {RATERS: self.table, VARIANCE: self.variance} if len(self.variance) else {}

    def view(self) -> Block:
        if self.variance.empty:
            return reporting.skipped("There are no raters: the study names no `rater_column`.")
        rows = self._by_distance().drop(columns="stands_out")
        shown = RATERS.show(rows, "The raters who are furthest from the others.", most=10)
        return reporting.say(self._figure(), shown, VARIANCE.show(self.variance))

    def draw(self) -> "Figure":
        from scorelab.reporting import style

        panels = list(self.table.groupby(["section", "panel"], sort=False))[:MOST_PANELS]
        drawn, axes = style.panels(len(panels) or 1, columns=1, width=style.WIDTH, height=2.2)
        for ax, ((section, panel), rows) in zip(axes, panels, strict=False):
            paired, x = rows["agreement"].notna().all(), rows["severity"]
            y = 100 * rows["agreement"] if paired else rows["n"]
            ax.errorbar(x, y, xerr=2 * rows["se"], fmt="o", elinewidth=0.6)
            for end, side, edge in (x.idxmin(), -2, "right"), (x.idxmax(), 2, "left"):
                name = f" {style.shorten(rows['rater'][end], 12)} "
                ax.text(x[end] + side * rows["se"][end], y[end], name, ha=edge, va="center", size=8)
            ax.margins(0.3, 0.1)
            ax.set_title(f"{style.shorten(section)}, panel {panel}")
            ax.set_xlabel("Severity (points of a task; harsh is to the right)")
            ax.set_ylabel("Marks matched (%)" if paired else "Scripts marked")
        return drawn

    def _figure(self) -> Block | None:
        caption = (
            "Each rater's severity, or how many points fewer they give than the average rater, "
            "with two standard errors. A panel is the raters who can be compared. A mark is "
            "matched if a second rater gave the same."
        )
        shown = reporting.figure("raters", self.draw, caption, "A dot and a line for each rater.")
        return shown if self.table["severity"].notna().any() else None

    def _by_distance(self) -> pd.DataFrame:
        return self.table.sort_values("severity", key=np.abs, ascending=False)

    def findings(self) -> list[Finding]:
        return [self._finding(shares) for shares in self.variance.itertuples()]

    def _finding(self, shares: Any) -> Finding:
        rows = self._by_distance().query("section == @shares.section")
        of = f" of {shares.section}" if len(self.variance) > 1 else ""
        panels, odd = rows["panel"].nunique(), rows.loc[rows["stands_out"], "rater"]
        text, steps = f"No rater is clearly {NOTABLE} points a task from the others.", []
        if not panels:
            text = "No raters can be compared, because too few people met more than one."
        elif len(odd):
            spread = rows.groupby("panel")["severity"].agg(np.ptp).max()
            text = (
                f"For the same work, the harshest rater gives {spread:.1f} points fewer than the "
                f"mildest, of a task's {shares.points:.0f}. Clearly {NOTABLE} points or more "
                f"from the average: {len(odd)} of {len(rows)} raters."
            )
            steps.append(f"Review the marking{of}, first that by {listed(odd.head(3))}.")
        if panels > 1:
            text += f" They form {panels} panels that share nobody, so are compared within each."
        task = " (with the one task)" if np.isnan(shares.task) else f", {shares.task:.0%} the task"
        if np.isnan(shares.rater):
            text += " Too few scripts were marked twice to tell how much of a score is the rater."
        else:
            text += (
                f" Of the scores' variance, {shares.person:.0%} is the person{task} and "
                f"{shares.rater:.0%} the rater. With every script marked twice, the person's share "
                f"would be {shares.person_twice:.0%}."
            )
        if panels != 1 or np.isnan(shares.rater):
            steps.append(f"In the marking{of}, give some of each rater's scripts to others too.")
        urgency = Urgency.CAUTION if steps else Urgency.CLEAR
        return Finding(urgency, f"Raters{of}", text, (self._figure(),), " ".join(steps) or None)


def compare_raters(of: Any) -> Raters:
    """Each rater's severity and agreement, and the raters' part in the scores, section by section.

    It takes responses that were read with a `rater_column`, or the step of a study that holds them.
    Severity and agreement rest on the whole file, with any forms that the study does not use.

    >>> from scorelab import data
    >>> from scorelab.shipped import shipped
    >>> study = data.load_study(shipped("data", "studies", "equity_four_skills.yml"))
    >>> compare_raters(data.read_responses(study)).table.groupby("section").size().to_dict()
    {'Speaking': 12, 'Writing': 24}
    """
    responses = of if isinstance(of, Responses) else getattr(of, "responses", None)
    if not isinstance(responses, Responses) or responses.ratings is None:
        return Raters(of, RATERS.empty(), VARIANCE.empty())
    tables, shares, (every_mark, people) = [], [], criterion_marks(responses, others=True)
    for section, marks in every_mark.groupby("section", sort=False):
        rated = totals(marks)
        if len(own := rated[rated["person"] < people.n]):
            table = _rater_table(marks, rated).assign(section=section)
            tables.append(table[table["rater"].isin(own["rater"].unique())])
            points = marks.drop_duplicates("item")["top"].sum() / marks["task"].nunique()
            shares.append([section, points, *_variance_shares(own[~own["rescored"]], people)])
    table = pd.concat(tables, ignore_index=True)
    p = pd.Series(map(two_sided, table["severity"], table["se"], table["sum"] - 1), dtype=float)
    table["stands_out"] = (holm(p) < ALPHA) & (table["severity"].abs() >= NOTABLE)
    return Raters(of, table[RATERS.names], pd.DataFrame(shares, columns=VARIANCE.names))
