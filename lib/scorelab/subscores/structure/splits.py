"""Do the parts of each split stand apart? The contrast of clusters, sections and item types."""

from dataclasses import dataclass

import pandas as pd

from scorelab.prose import listed
from scorelab.reporting import Block, Column, Finding, Table, Urgency, say
from scorelab.subscores.steps import Step, step
from scorelab.subscores.structure.clusters import Clusters, detect
from scorelab.subscores.structure.confirmation import Contrast, Structure
from scorelab.subscores.structure.factors import Factors
from scorelab.subscores.structure.folds import Folds
from scorelab.subscores.tables import CLUSTER, DATA_SET, ITEMS, PEOPLE, SOURCE, SPLITS

BORDERLINE = Column("borderline", "Whether another sample could well reverse the verdict")
STRUCTURE = Table(
    "structure",
    "Whether the parts of each split stand apart. Among people of equal overall ability, the "
    "contrast is the mean correlation of items within a part, less that between parts. It is 0 "
    "if the test measures one skill, and counts from the size that is needed.",
    *(DATA_SET, SOURCE),
    Column("parts", "How many parts the split has"),
    Column("contrast", "On the scale of correlations, which is not that of DETECT", digits=3),
    Column("se", "Its standard error", "Standard error", 3),
    Column("needed", "The least contrast that is beyond noise and of practical size", digits=3),
    Column("confirmed", "Whether it is reached, and nothing but skills explains that"),
    Column("verdict", "The same in words, with the reason"),
    BORDERLINE,
)
SUMMARY = Table(
    "summary",
    "The structure of each data set.",
    *(DATA_SET, PEOPLE, ITEMS),
    Column("parallel_dimensions", "The dimensions that parallel analysis keeps"),
    Column("dimensions", "The factors fitted"),
    Column("clusters", "The clusters found"),
    Column("structure", "`confirmed` if any split is, else `not confirmed` or `withheld`"),
    Column("confirmed_for", "The sources that are confirmed"),
    BORDERLINE,
)
ASKED = (
    "If a test's parts measure different things, items of one part go together even among people "
    "of equal overall ability."
)
SEARCHED = "the clusters of items that a search of the answers finds"
MEANING = {
    Structure.CONFIRMED: "That holds for {}.",
    Structure.WEAK: "For {} it is too slight to matter for one person.",
    Structure.NONE: "It does not hold for {}, in a sample large enough to show it.",
    Structure.FEW_PEOPLE: "For {} there are too few people to tell.",
    Structure.FEW_CLUSTERS: "For {} too few schools or centres were sampled to tell.",
    Structure.FEW_ITEMS: "For {} there are too few separate items or passages to tell.",
}


@dataclass(frozen=True, repr=False, eq=False)
class Contrasts(Step):
    """The contrast of each split, `by_source`: "cluster", and any of "section" and "type"."""

    clusters: Clusters
    by_source: dict[str, Contrast]

    def to_frame(self) -> pd.DataFrame:
        frame = pd.DataFrame(
            {"source": source, "parts": len(split.names), **self.by_source[source].to_dict()}
            for source, split in self.clusters.splits.items()
        )
        if why := self.clusters.data.withheld:
            return frame.assign(confirmed=False, verdict=f"withheld ({why})", borderline=False)
        return frame

    def tables(self) -> dict[Table, pd.DataFrame]:
        data, solution, splits = self.clusters.data, self.clusters.tree.solution, self.to_frame()
        confirmed = splits[splits["confirmed"]]
        verdict = "confirmed" if len(confirmed) else "not confirmed"
        close = confirmed["borderline"].all() if len(confirmed) else splits["borderline"].any()
        summary = {
            "n": data.n,
            "items": len(data.items),
            "parallel_dimensions": solution.suggested if isinstance(solution, Factors) else None,
            "dimensions": solution.dimensions,
            "clusters": len(self.clusters.names),
            "structure": "withheld" if data.withheld else verdict,
            "confirmed_for": ", ".join(confirmed["source"]),
            "borderline": close,
        }
        return {STRUCTURE: splits, SUMMARY: pd.DataFrame([summary])}

    def view(self) -> Block:
        return say(self.clusters.data.judged(self._reading()), self._table())

    def findings(self) -> list[Finding]:
        return [Finding(Urgency.CLEAR, "Distinct parts", self._reading(), (self._table(),))]

    def _table(self) -> Block:
        columns = ["parts", "contrast", "se", "needed", "verdict"]
        data, caption = self.clusters.data, STRUCTURE.about
        if len(data.items) < len(data.whole.items):
            caption += f" It rests on {len(data.items)} of the {len(data.whole.items)} items."
        return STRUCTURE.show(self.to_frame(), caption, columns=columns)

    def _reading(self) -> str:
        alike: dict[str, list[str]] = {}
        for source, contrast in sorted(self.by_source.items(), key=lambda c: not c[1].confirmed):
            sentence = MEANING.get(contrast.outcome, f"For {{}} it is {contrast.verdict}.")
            if contrast.borderline:
                sentence += " That is borderline."
            parts = SEARCHED if source == CLUSTER else f"the {SPLITS[source]}"
            alike.setdefault(sentence, []).append(parts)
        return " ".join([ASKED, *(text.format(listed(which)) for text, which in alike.items())])


@step
def contrast_splits(folds: Folds, clusters: Clusters) -> Contrasts:
    """The contrast of the clusters found, and of the test's own sections and item types."""
    splits, held_out = clusters.splits, clusters.confirmation
    return Contrasts(clusters, {s: detect(folds, split, held_out) for s, split in splits.items()})
