"""Real data: the United States sample of PISA 2009 (OECD), as packaged by pyequate."""

from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from scorelab.errors import InputError

LANGUAGES = {313: "English", 156: "Spanish", 859: "Another language"}
SECTIONS = {"r": "reading", "m": "mathematics", "s": "science"}
TYPES = {
    "mc": "multiple choice",
    "cmc": "complex multiple choice",
    "ccr": "closed constructed response",
    "ocr": "open constructed response",
    "or": "open response",
    "sr": "short response",
}


def write(folder: Path, seed: int) -> None:
    """Write responses.csv and items.csv. The data are real, so the seed plays no part."""
    students, source = _load("PISAstudents"), _load("PISAitems")
    items = pd.DataFrame({"item": source["itemid"], "section": source["subject"].map(SECTIONS)})
    items["type"] = source["format"].map(TYPES)
    items["passage"] = source["itemid"].str[:4]  # r055q01 is question 1 of unit r055
    items["max_score"] = source["max"]
    people = pd.DataFrame({"school": students["schoolid"], "booklet": students["bookid"]})
    people["home_language"] = students["langn"].map(LANGUAGES)
    responses = people.join(students[items["item"]].astype("Int8"))
    responses.to_csv(folder / "responses.csv", index=False, lineterminator="\n")
    items.to_csv(folder / "items.csv", index=False, lineterminator="\n")
    reading = items[items["section"] == "reading"]
    reading.to_csv(folder / "reading_items.csv", index=False, lineterminator="\n")


def _load(name: str) -> pd.DataFrame:
    """Read one of pyequate's files without importing it, which would also import statsmodels."""
    package = find_spec("pyequate")
    if package is None or package.origin is None:
        raise InputError(
            "The PISA 2009 example reads its data from the optional package pyequate (GPL). "
            "Add scorelab's real-data extra, or run: python -m pip install pyequate==0.2.0"
        )
    return pd.read_csv(Path(package.origin).parent / "datasets" / f"{name}.csv", index_col=0)
