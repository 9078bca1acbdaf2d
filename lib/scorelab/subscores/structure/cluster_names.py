"""What a cluster holds, in the words of the items table."""

import numpy as np
import pandas as pd

from scorelab.subscores.tables import SECTION, TYPE

NEARLY_ALL = 0.9  # of a cluster's items; a name that describes fewer begins with "mostly"


def content_labels(items: pd.DataFrame) -> list[pd.Series]:
    """What is declared about the items' content and tells some apart: sections, then types."""
    return [items[column] for column in (SECTION, TYPE) if items[column].nunique() > 1]


def cluster_name(number: int, items: pd.DataFrame, inside: np.ndarray) -> str:
    """Name a cluster after the one or two sections or types that are most particular to it.

    They must cover most of its items, or it is called mixed.

    >>> items = pd.DataFrame({"section": ["Reading"] * 3 + ["Listening"] * 3, "type": None})
    >>> cluster_name(1, items, np.arange(6) < 4)
    'C1 mostly Reading'
    """
    content, best, name = content_labels(items), 0.0, "mixed"
    for labels in content:
        counts = labels[inside].value_counts()
        for leading in (counts.iloc[:1], counts.iloc[:2]):
            share = leading.sum() / inside.sum()
            overlap = leading.sum() / (labels.isin(leading.index) | inside).sum()
            if share > 0.5 and overlap > best + 0.1 and len(leading) < labels.nunique():
                best, name = overlap, " / ".join(map(str, leading.index))
                name = name if share >= NEARLY_ALL else f"mostly {name}"
    return f"C{number} {name}" if content else f"C{number}"


def cluster_content(items: pd.DataFrame, clusters: pd.Series) -> pd.Series:
    """What each cluster holds: its sections and its types, or else the items themselves."""
    content = content_labels(items)

    def held(inside: pd.Index) -> str:
        counts = [labels[inside].fillna("not declared").value_counts() for labels in content]
        lists = ["; ".join(f"{label} ({n})" for label, n in each.items()) for each in counts]
        return ". ".join(lists) or "; ".join(map(str, inside))

    return pd.Series({name: held(own) for name, own in clusters.groupby(clusters).groups.items()})
