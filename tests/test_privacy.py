"""Nothing private reaches an output folder, in any file."""

import hashlib
import json
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
import yaml

from scorelab import InputError, data
from scorelab.cli import main

ADDRESS, RARE, MERGED, KEY = "qzx.vole@example.org", "Zorbish of Elm Street", "Quoggan", "wombat"


def everything(folder):
    """The name and bytes of every file, and of every part of a workbook."""
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        yield path.name, path.name.encode() + path.read_bytes()
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as book:
                yield from ((f"{path.name}/{part}", book.read(part)) for part in book.namelist())


@pytest.fixture
def planted(tmp_path):
    """Two forms of chosen words, and study files that hold or point to the keys."""
    rng, size = np.random.default_rng(0), 900
    chance = 1 / (1 + np.exp(np.linspace(-1, 1, 16) - 1.3 * rng.normal(size=(size, 1))))
    right, names = rng.random(chance.shape) < chance, [f"Q{j + 1}" for j in range(16)]
    letters = rng.choice(list("ABCD"), 16)
    people = pd.DataFrame(
        {
            "email": [ADDRESS, *(f"u{i}@example.org" for i in range(1, size))],
            "form": ["new", "old"] * (size // 2),
            "gender": rng.choice(["f", "m"], size),
            "language": [RARE, MERGED, *rng.choice(["Tamil", "Urdu", "Hindi"], size - 2)],
        }
    )
    words = people.join(pd.DataFrame(np.where(right, KEY, "other"), columns=names))
    words.to_csv(tmp_path / "words.csv", index=False)
    pd.concat([words, words[:1]]).to_csv(tmp_path / "twice.csv", index=False)
    marks = ["".join(row) for row in np.where(right, letters, "E")]
    people.assign(marks=marks).to_csv(tmp_path / "marks.csv", index=False)
    pd.DataFrame({"item": names, "key": KEY}).to_csv(tmp_path / "items.csv", index=False)
    shared = {
        "id_column": "email",
        "groups": ["language", ["gender", "language"]],
        "collapse": {"language": {"Hindustani": ["Urdu", "Hindi", MERGED]}},
    }
    subscores = shared | {"study": "subscore_structure", "responses": "words.csv"}
    subscores |= {"items": "items.csv", "replications": 5, "passages": "none"}
    equity = shared | {"study": "score_equity", "responses": "marks.csv", "answers": "marks"}
    equity |= {"key": "".join(letters), "form_column": "form", "new_form": "new"}
    equity |= {"reference_forms": "old", "design": "random_groups", "equating": "kernel"}
    studies = {
        "subscores": subscores,
        "equity": equity,
        "twice": subscores | {"responses": "twice.csv"},
        "typo": equity | {"key": ["".join(letters)]},
    }
    for name, keys in studies.items():
        (tmp_path / f"{name}.yml").write_text(yaml.safe_dump(keys), "utf-8")
    return tmp_path, "".join(letters)


def test_no_byte_of_a_batch_or_its_studies_holds_a_key_an_address_or_a_rare_label(planted, capfd):
    folder, letters = planted
    out = folder / "out"
    assert main(["run", *map(str, sorted(folder.glob("*.yml"))), "--out", str(out)]) == 2
    refusals = capfd.readouterr().err
    assert ADDRESS in refusals and letters in refusals  # which is where they belong
    files = dict(enumerate(everything(out)))
    names = {name for name, _ in files.values()}
    assert names >= {"index.html", "report.html", "scoring_model.json", "run.json"}
    assert any(name.startswith("tables.xlsx/") for name in names)
    assert any(b"Hindustani" in content for _, content in files.values())
    checksums = [
        hashlib.sha256((folder / name).read_bytes()).hexdigest()
        for name in ("items.csv", "equity.yml")
    ]
    secrets = re.compile(
        "|".join([ADDRESS, "@example", "Zorbish", MERGED, KEY, letters, *checksums]).encode(),
        re.IGNORECASE,
    )
    assert [name for name, content in files.values() if secrets.search(content)] == []
    model = json.loads((out / "subscores" / "scoring_model.json").read_bytes())
    assert {item["key"] for item in model["layout"]["items"]} == {None}
    with pytest.raises(InputError, match="--study"):
        data.read_candidates(model["layout"], folder / "words.csv")
