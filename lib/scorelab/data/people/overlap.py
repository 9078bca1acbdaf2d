"""Whether two samples hold the same people. Their answers tell, since identifiers may restart."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.special import betainc

from scorelab.errors import InputError
from scorelab.names import quote
from scorelab.responses import MIN_GROUP, Responses

CHANCE = 1e-6
NOTABLE = 0.02  # the share of a sample that may also be in the other


def refuse_same_people(study: Responses, replication: Responses) -> None:
    """Raise InputError if a form of `replication` holds the answers of people in `study`."""
    for (name, first), second in product(study.forms.items(), replication.forms.values()):
        items = first.scores.columns.intersection(second.scores.columns)
        if len(items) > min(first.scores.shape[1], second.scores.shape[1]) / 2:
            ours, theirs = (
                pd.util.hash_pandas_object(form.scores[items], index=False)
                for form in (first, second)
            )
            if shared := _shared(ours, theirs):
                raise InputError(
                    f"`replication` holds about {shared:,} of the people who took form "
                    f"{quote(name)} in the study, with the same answers, so it cannot confirm "
                    "anything. Give it other people's responses, or remove the key."
                )


def _shared(ours: pd.Series, theirs: pd.Series) -> int:
    """About how many rows stand in both samples beyond coincidence, if notably many do.

    Of the patterns that occur just twice, chance puts a known share one in each sample.
    """
    counts = pd.concat([ours.value_counts(), theirs.value_counts()], axis=1).fillna(0)
    a, b = counts.to_numpy().T
    smaller = min(len(ours), len(theirs))
    if np.array_equal(a, b):  # Even a few total scores would not fall exactly alike.
        return smaller if len(a) >= MIN_GROUP / 2 else 0
    split, together = np.sum((a == 1) & (b == 1)), np.sum((a + b == 2) & (a != 1))
    share = 2 * len(ours) * len(theirs) / (len(ours) + len(theirs)) ** 2
    excess = split - together * share / (1 - share)
    beyond_chance = split and betainc(split, together + 1, share) < CHANCE
    return round(excess) if beyond_chance and excess > NOTABLE * smaller else 0
