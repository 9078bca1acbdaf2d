"""Items that are harder for a subgroup than for equally able others on the same form.

A conversion cannot show such an item if it is equally unfair on every form.
"""

from itertools import product

import numpy as np
import pandas as pd

from scorelab.equity.design.structure import Design
from scorelab.equity.thresholds import SMALLEST_FOR_VERDICT
from scorelab.psychometrics.dif import COLUMNS, Matching

KEYS = ["section", "form", "variable", "group"]


def dif(design: Design) -> pd.DataFrame:
    """Mantel–Haenszel DIF for each item and subgroup, against everybody else on the form.

    An item is left out if either side has too few people who were given it, or too few clusters,
    for a verdict; and so is a comparison if the data failed a check that bears on it.
    """
    tables = {}
    forms = design.forms if design.has_items and design.subgroups else ()
    for (name, section), form in product(design.sections.items(), forms):
        sample = section.samples[form]
        matching = Matching(pd.DataFrame(sample.scores, columns=sample.items), sample.sampling)
        for subgroup in design.subgroups:
            members = sample.members(subgroup)
            (n, worth), (_, others) = map(matching.takers, (members, ~members))
            enough = np.minimum(worth, others) > SMALLEST_FOR_VERDICT - 1e-6
            if (
                enough.any()
                and not any(sample.sampling.take(s).too_few_clusters for s in (members, ~members))
                and not design.responses.checks.failed(section=name, form=form, subgroup=subgroup)
            ):
                tables[name, form, *subgroup] = matching.dif(members).assign(n=n)[enough]
    columns = [*KEYS, "item", "n", *COLUMNS, "category"]
    if not tables:
        return pd.DataFrame(columns=columns)
    table = pd.concat(tables, names=KEYS).reset_index()[columns]
    return table.assign(difference=table["difference"] * design.point)
