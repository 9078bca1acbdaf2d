import numpy as np
import pandas as pd
import pytest

from scorelab import data
from scorelab.examples.simulation import CRITERIA, allocate, rate

KEYS = {"id_column": "person", "task_column": "task", "rater_column": "rater"}


class Marking:
    """Simulated ratings, and their reading."""

    criteria = list(CRITERIA)

    @staticmethod
    def ratings(severity, people=600, tasks=2, seed=0, halo=0.0, **plan):
        rng = np.random.default_rng(seed)
        quality = rng.normal(size=(people, 1)) + rng.normal(0, 0.4, (people, tasks))
        plan = allocate(people, tasks, len(severity), rng, **plan)
        return rate(plan, quality, np.array(severity), rng, halo=halo)

    @staticmethod
    def settings(rows, study="subscore_structure", **keys):
        items = pd.DataFrame({"item": CRITERIA, "max_score": 5})
        return data.settings_from(study, KEYS | {"responses": rows, "items": items} | keys)

    def read(self, rows, **keys):
        return data.read_responses(self.settings(rows, **keys))


@pytest.fixture
def marking():
    return Marking()
