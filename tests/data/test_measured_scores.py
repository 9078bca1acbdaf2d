"""Section totals pass through the reader as they are: any number, on any scale."""

import numpy as np
import pandas as pd
import pytest

from scorelab import InputError, data

SECTIONS = {"Reading": 0.9, "Listening": 0.8}


def read(responses, **keys):
    given = {"responses": responses, "section_scores": SECTIONS} | keys
    return data.read_responses(data.settings_from("subscore_structure", given)).forms["all"].scores


@pytest.fixture
def totals():
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.normal([0, 500], [1, 100], (300, 2)).round(3), columns=[*SECTIONS])


def test_decimals_and_negatives_survive_any_layout_and_order(totals, tmp_path):
    scores = read(totals)
    np.testing.assert_allclose(np.sort(scores, axis=0), np.sort(totals, axis=0), rtol=1e-6)
    totals[::-1].to_csv(tmp_path / "t.csv", sep=";", decimal=",", index=False)
    pd.testing.assert_frame_equal(read(tmp_path / "t.csv"), scores)
    long = totals.reset_index(names="id").melt("id", var_name="item", value_name="resp")
    pd.testing.assert_frame_equal(read(long, layout="long"), scores)


def test_a_blank_or_a_code_is_missing_and_never_zero(totals):
    totals.iloc[:3, 0] = np.nan, 999, 0
    assert read(totals, missing_codes=[999])["Reading"].isna().sum() == 2
    assert read(totals, missing_codes=[999], zeros="absent")["Reading"].isna().sum() == 3


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"section_scores": {"Reading": 91, "Listening": 0.8}}, "less than 1"),
        ({"section_scores": {"Reading": 0.9}}, "needs 2 to 40 columns"),
        ({"section_scores": {"Reading": 0.9, "Listning": 0.8}}, "Listning"),
        ({"items": "Q*"}, "takes the place of `items`"),
    ],
)
def test_refusals(totals, keys, message):
    with pytest.raises(InputError, match=message):
        read(totals, **keys)


def test_a_word_is_refused_with_its_place(totals):
    totals = totals.astype(object)
    totals.iloc[7, 1] = "B2"
    with pytest.raises(InputError, match="Listening.*B2.*is not a score"):
        read(totals)
