"""A scoring model that the first release wrote, answer keys and all, still scores as it did."""

import pandas as pd
import pytest

from scorelab.cli import main


def test_a_released_model_with_keys_needs_no_study_file(request, tmp_path):
    model = request.path.parent / "subscores" / "reference" / "scoring_model_v1_keys.json"
    answers = pd.DataFrame(map(list, ["ABCDDCBADDADDADD", "DDDAADDABADCCDAB"]))
    answers = answers.rename(columns=lambda j: f"Q{j + 1}").assign(id=["007", "008"])
    answers.to_csv(new := tmp_path / "new.csv", index=False)
    out = tmp_path / "scores.csv"
    assert main(["score", str(model), str(new), "--out", str(out), "--subscores", "section"]) == 0
    scores = pd.read_csv(out, dtype={"id": str}).set_index("id")[["R", "R_se", "L", "L_se"]]
    assert scores.loc["007"].tolist() == pytest.approx([1.428, 0.596, -1.657, 0.604], abs=0.003)
    assert scores.loc["008"].tolist() == pytest.approx([-0.863, 0.565, 1.167, 0.65], abs=0.003)
