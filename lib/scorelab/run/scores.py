"""The file of candidates' scores: the one output that holds a row for each person."""

import csv
import json
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import pandas as pd

from scorelab import data
from scorelab.data.candidates import DAMAGED, MODEL_FILE, MODEL_VERSION
from scorelab.errors import InputError
from scorelab.names import quote
from scorelab.reporting.tables import write_table
from scorelab.run import folder

DECIMALS = 3
# Each takes a saved model, the `Candidates` and --subscores, and gives a row for each candidate.
# Its `attrs["log"]` may add lines to the log.
SCORERS = {
    "subscore_structure": "scorelab.subscores.scoring:score",
    "score_equity": "scorelab.equity.scoring:score",
}
_COMPANIONS = ("_se", "_raw", "_passes")


def score_file(
    results: str | Path,
    responses: str | Path | pd.DataFrame,
    subscores: str | None = None,
    *,
    study: str | Path | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row of scores for each person in `responses`, and the log of what was altered.

    `results` is a study's output folder, and `study` its study file, which holds any answer keys.
    """
    settings = None if study is None else data.load_study(study)
    if not isinstance(settings, data.ResponseSettings | None):
        raise InputError("--study names a study that reads no responses. Name the one that does.")
    model = _load(Path(results))
    read = data.read_candidates(
        model["layout"], responses, settings, sheet=sheet, encoding=encoding
    )
    scores = resolve_name(SCORERS[model["study"]])(model, read, subscores)
    lines = [*read.log.itertuples(index=False), *scores.attrs.get("log", [])]
    return pd.concat([read.people, scores], axis=1), pd.DataFrame(lines, columns=read.log.columns)


def _load(results: Path) -> dict[str, Any]:
    path = results if results.is_file() and results.suffix == ".json" else results / MODEL_FILE
    if not path.is_file():
        raise InputError(
            f"{quote(str(results))} has no {MODEL_FILE}. Give the output folder of a study that "
            "read item scores; if an earlier scorelab wrote it, run that study again."
        )
    try:
        model = {"study": "subscore_structure", **json.loads(path.read_bytes())}
        later = model["version"] > MODEL_VERSION
        whole = model["study"] in SCORERS and "layout" in model
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(DAMAGED) from None
    if later:
        raise InputError(f"{path.name} was written by a later scorelab. Upgrade to read it.")
    if not whole:
        raise InputError(DAMAGED)
    return model


def check_destination(out: Path) -> None:
    """Refuse to write over anything but an earlier file of scores."""
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise InputError(f"--out {out}: the scores are a CSV file. Name one, such as scores.csv.")
    if out.is_file() and not _holds_scores(out):
        raise InputError(f"{out} is not a file of scores, and would be lost. Name another --out.")


def write(scores: pd.DataFrame, out: Path) -> None:
    """Write `out` whole or not at all."""
    numbers = scores.select_dtypes("floating").columns
    scores = scores.copy()
    scores[numbers] = scores[numbers].round(DECIMALS) + 0.0  # Adding zero turns -0.0 into 0.0.
    with folder.staging(out.parent) as staged:
        write_table(staged / out.name, scores)
        try:
            (staged / out.name).replace(out)
        except PermissionError:
            raise InputError(f"{out} cannot be replaced. Close it if it is open.") from None


def _holds_scores(path: Path) -> bool:
    """Whether its columns are an identifier, a form and a total, and scores with companions."""
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        _, *header = next(csv.reader([file.readline(100_000)]), None) or [""]
    names = {name.removeprefix("'") for name in header}
    pairs = [(name, name + end) for name in names for end in _COMPANIONS if name + end in names]
    scores = {"total"}.union(*pairs)
    return bool(names & scores) and names - {"form"} <= scores
