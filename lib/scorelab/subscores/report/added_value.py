"""Does a subscore add value? Haberman's test, on plain sums."""

from scorelab.prose import listed
from scorelab.reporting import Block
from scorelab.subscores.analysis import Analysis, BySource
from scorelab.subscores.report.shared import SPLITS, BaseReport, Saved, file_of, with_declared
from scorelab.subscores.sample.data_sets import DataSet
from scorelab.subscores.structure.clusters import CLUSTER, TYPE

COLUMNS = [
    *("items_taken", "prmse_subscore", "prmse_total", "gain", "gain_low", "gain_high"),
    "prmse_augmented",
]
SHORTER = (
    "These sums hold only the pool's items, so they are shorter than the subscores of a whole "
    "form. The verdicts rest on whole forms, and can be more favourable."
)


def show(report: BaseReport, pool: DataSet, value: BySource) -> Block:
    parts: list[str | Block] = []
    shorter = len(pool.whole.items) > len(pool.items)
    for source, table in value.items():
        if len(table) < 2:
            continue
        adding = table.loc[table["adds_value"], "cluster"]
        verb = "predict" if 1 < len(adding) < len(table) else "predicts"
        count = "each" if len(adding) == len(table) else len(adding) or "none"
        where = " in the pool" * (shorter and source != CLUSTER)
        text = (
            f"As plain sums, {count} of the {len(table)} {SPLITS[source]}{where} {verb} "
            "a person's true subscore better than the total does"
        )
        shown = report.table(
            None,
            table,
            f"Haberman's test of the {SPLITS[source]}, with a 95% interval for the gain that "
            "holds under both α and ω.",
            columns=COLUMNS,
            digits={"items_taken": 1},
            csv=file_of("added_value", source),
            folded=source == TYPE,
        )
        which = f": {listed(adding, None)}" * (0 < len(adding) < len(table))
        parts += [report.conclusion(f"{text}{which}."), shown]
    if not parts:
        return report.say("There is no subscore to compare with the total.")
    return report.say(shorter and SHORTER, *parts)


def saved(analysis: Analysis) -> Saved:
    yield from with_declared("added_value", analysis.value, "Haberman's test on plain sums")
