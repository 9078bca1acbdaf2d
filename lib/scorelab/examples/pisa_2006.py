"""Real data: the reading items of PISA 2006 in 26 countries (OECD). See data/pisa_2006/."""

from pathlib import Path

import pandas as pd

from scorelab.shipped import shipped

# Each cluster's units, in the order in which more and more students fail to reach them.
UNITS = {"A": ["R219", "R067", "R102", "R220"], "B": ["R227", "R111", "R055", "R104"]}
BOOKLETS = {"A": [2, 7, 12], "B": [9, 11, 13]}
BOTH = 6  # the booklet that holds both clusters
COUNTRIES = {
    **{"AUS": "Australia", "AUT": "Austria", "BEL": "Belgium", "CAN": "Canada"},
    **{"CHE": "Switzerland", "CZE": "Czech Republic", "DEU": "Germany", "DNK": "Denmark"},
    **{"ESP": "Spain", "EST": "Estonia", "FIN": "Finland", "FRA": "France"},
    **{"GBR": "United Kingdom", "GRC": "Greece", "HUN": "Hungary", "IRL": "Ireland"},
    **{"ISL": "Iceland", "ITA": "Italy", "JPN": "Japan", "KOR": "Korea", "LUX": "Luxembourg"},
    **{"NLD": "Netherlands", "NOR": "Norway", "POL": "Poland", "PRT": "Portugal", "SWE": "Sweden"},
}


def write(folder: Path, seed: int) -> None:
    """Write random_groups.csv, single_group.csv and items.csv. The seed plays no part.

    Each cluster is a form. `student` is the row of the extract, and a student of the single group
    has a row for each form.
    """
    extract = pd.read_csv(shipped("data", "pisa_2006", "responses.csv.gz"))
    scores = extract.filter(regex=r"^R\d").astype("Int8")
    people = extract.drop(columns=scores.columns)
    people["school"] = people["country"] + "-" + people["school"].astype(str)
    people["country"] = people["country"].map(COUNTRIES)
    on_form = {
        form: [item for unit in units for item in scores if item.startswith(unit)]
        for form, units in UNITS.items()
    }
    samples = {"random_groups": BOOKLETS, "single_group": dict.fromkeys(UNITS, [BOTH])}
    for name, booklets in samples.items():
        parts = [
            people[people["booklet"].isin(booklets[form])].assign(form=form).join(scores[items])
            for form, items in on_form.items()
        ]
        pd.concat(parts).to_csv(folder / f"{name}.csv", index_label="student", lineterminator="\n")
    names = pd.Index([*on_form["A"], *on_form["B"]], name="item")
    items = pd.DataFrame({"section": "Reading", "passage": names.str[:4]}, names)
    items["max_score"] = scores.max()
    items.to_csv(folder / "items.csv", lineterminator="\n")
