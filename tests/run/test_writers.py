import pandas as pd
import pytest

from scorelab import data
from scorelab.run.writers import Queued


def test_a_writers_failure_stops_the_run_with_its_cause(tmp_path):
    (tmp_path / "queue").mkdir()
    (tmp_path / "study.yml").write_text("study: equity_power")
    files = Queued(tmp_path / "study.yml", tmp_path / "queue", 2)
    files.settings = data.load_study(tmp_path / "study.yml")
    (tmp_path / "tables").touch()
    files.table("t", pd.DataFrame({"x": [1]}), "")
    with pytest.raises(RuntimeError, match="FileExistsError.*tables"):
        files.finish("Title")
