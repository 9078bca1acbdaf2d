"""Against published tables, R and SciPy.

reference/ holds 600 simulated people and R's results for them, written by
`python tests/validation/subscores_peers.py tests/subscores/reference --groups group
--store tests/subscores/reference/r.json`.
"""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import studentized_range

from scorelab import data, subscores
from scorelab.subscores.value.profiles import studentized_range_tail

HERE = Path(__file__).parent


def test_table_5_gives_table_6():
    to_axes = data.published("subscores_table5").set_index("axis").T
    between = subscores.angles(np.cos(np.radians(to_axes)))
    expected = data.published("subscores_table6").set_index("cluster")
    assert between.to_numpy() == pytest.approx(expected.to_numpy(), abs=0.011)


def test_tables_7_and_9_give_the_corrected_correlations_within_rounding():
    table = data.published("subscores_table7").set_index("cluster").to_numpy()
    alpha = data.published("subscores_table9")["reliability"].to_numpy()
    below = np.tril_indices(8, -1)
    low, high = (subscores.disattenuate(table.T + d, alpha - d)[below] + d for d in (-0.005, 0.005))
    assert ((low <= table[below]) & (table[below] <= high)).all()


def test_agreement_with_r():
    peers = runpy.run_path(HERE.parent / "validation" / "subscores_peers.py")
    r = json.loads((HERE / "reference" / "r.json").read_text())
    gaps = peers["differences"](*peers["read"](HERE / "reference", ["group"]), r)
    bounds = {"polychoric": 2e-4, "loadings": 1e-3, "prmse": 1e-6, "manova": 1e-8, "tukey": 1e-6}
    assert len(gaps) == 12
    for name, gap in gaps.items():
        assert gap < bounds[name.split(",")[0]], name


@pytest.mark.parametrize(("groups", "df"), [(2, 18), (4, 200), (30, 5000)])
def test_studentized_range(groups, df):
    q = np.array([0, 1.5, 4, 6.5])
    expected = studentized_range.sf(q, groups, df)
    assert studentized_range_tail(q, groups, df) == pytest.approx(expected, abs=1e-6)
