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
from scorelab.prose import listed
from scorelab.reporting.tables import read_table, write_table
from scorelab.run import folder, record

DECIMALS = 3
# Each takes a saved model, the `Candidates` and --subscores, and gives a row for each candidate.
# Its `attrs["log"]` may add lines to the log.
SCORERS = {
    "subscore_structure": "scorelab.subscores.scoring:score",
    "score_equity": "scorelab.equity.scoring:score",
}
# The keys that must be as they were, for an earlier equity study's table to fit.
_DEFINING = ("new_form", "reference_forms", "design", "exclude_items", "cut_scores", "composite")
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
    model = _earlier_equity_model(Path(results), settings) or _load(Path(results))
    read = data.read_candidates(
        model["layout"], responses, settings, sheet=sheet, encoding=encoding
    )
    scores = resolve_name(SCORERS[model["study"]])(model, read, subscores)
    lines = [*read.log.itertuples(index=False), *scores.attrs.get("log", [])]
    return pd.concat([read.people, scores], axis=1), pd.DataFrame(lines, columns=read.log.columns)


def _earlier_equity_model(results: Path, settings: Any) -> dict[str, Any] | None:
    """The model of an output folder that has a score table but no model, from its study file.

    The table is the one that was delivered, and is not worked out again.
    """
    if (results / MODEL_FILE).exists() or not (results / "tables" / "score_table.csv").is_file():
        return None
    from scorelab.equity.design.planning import lay_out
    from scorelab.equity.scoring import scoring_model

    if settings is None or settings.study != "score_equity":
        raise InputError(
            f"An earlier scorelab wrote {quote(str(results))}, without {MODEL_FILE}. Name its "
            "study file with --study."
        )
    try:
        run, keys = json.loads((results / "run.json").read_bytes()), record.parameters(settings)
        changed = [f"`{key}`" for key in _DEFINING if keys[key] != run["parameters"][key]]
        checksums = set(run["inputs"].values())
    except (OSError, ValueError, KeyError):
        raise InputError(f"{quote(str(results))} has no whole run.json. Run it again.") from None
    responses = data.read_responses(settings)
    files = data.input_files(settings)
    changed += [name for name, path in files.items() if folder.checksum(path) not in checksums]
    if changed:
        raise InputError(
            f"--study differs from the study that made these results, in {listed(changed)}. Name "
            "that study's file, or run this one again."
        )
    design = lay_out(responses, settings, data.read_scale(settings, responses))
    return scoring_model(design, read_table(results, "score_table"))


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
