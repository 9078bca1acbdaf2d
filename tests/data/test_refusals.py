"""Each refusal names the place and the remedy."""

import gzip
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from scorelab import InputError, equity
from scorelab.data import limits


@pytest.mark.parametrize(
    ("value", "declared", "expected"),
    [
        ("absent", True, "'absent' is not a score. If it means no response, list it in `missing_c"),
        *(
            (value, declared, f"'{value}' is not among the item's scores, 0 to 1 in steps of 1. If")
            for declared, values in ((True, [2, 9, 0.5, 0.3]), (False, [-1, 9, 99, 999]))
            for value in values
        ),
    ],
)
def test_values_that_are_not_scores(desk, value, declared, expected):
    path = desk.csv(desk.changed(6, "R2", value))
    message = desk.refusal(path, items=desk.items if declared else desk.names)
    assert message.startswith(f"responses.csv, row 8, item 'R2': {expected}")
    assert "\n" not in message
    desk.assert_clean(path, missing_codes=[value])


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"groups": ["langauge"]}, "no column 'langauge' (`groups`). Did you mean 'language'?"),
        ({"form_column": "booklet"}, "no column 'booklet' (`form_column`). Choose from 'id',"),
        ({"new_form": 2015}, "'form' has no form '2015'. Did you mean '2014'?"),
        ({"items": "Z*"}, "matches 'Z*'"),
        ({"items": ["L1", "L9"]}, "no column for the item 'L9'. Correct the name"),
        ({"items": ["L1", "age"]}, "'age' is both an item and in `groups`"),
        ({"items": "nowhere.csv"}, "`items`: there is no file 'nowhere.csv'"),
        ({"exclude_items": ["R11"]}, "`exclude_items`: there is no item 'R11'. Did you mean"),
        ({"collapse": {"aeg": {"x": ["y"]}}}, "`collapse: aeg` names no column"),
        ({"collapse": {"language": {"R": ["Espanyol", "NA"]}}}, "Did you mean 'Español'?"),
        ({"collapse": {"language": {"a": ["NA"], "b": ["NA"]}}}, "puts 'NA' in 'a' and 'b'"),
        ({"collapse": {"age": {"a": {"below": 30}, "b": {"from": 29}}}}, "'29.7' in 'a' and 'b'"),
        ({"collapse": {"age": {"a": {"below": 30}}}}, "and 70 more in no band"),
    ],
)
def test_keys_that_do_not_fit_the_file(desk, keys, expected):
    assert expected in desk.refusal(**keys)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda text: "", "responses.csv is empty"),
        (lambda text: "\n\n", "responses.csv is empty"),
        (lambda text: text.split("\n")[0], "has a header but no rows"),
        (lambda text: text.replace("R3", "r2 ", 1), "two columns named 'r2' (columns 10 and 11)"),
        (lambda text: text.replace("\n3,", "\n3,4,"), "row 4 has 13 cells but the header has 12"),
        (lambda text: text.replace("\n3,", '\n"3,'), "row 4: a quotation mark is not closed"),
        (lambda t: t.replace("\n3,", '\n"3,').replace("\n9,", '\n"9,'), "row 4: a quotation mark"),
        (lambda text: text.replace("\n3,2014", "\n3,"), "row 4, column 'form': a blank gives"),
        (lambda text: text.encode("utf-16-le"), "is not plain text"),
    ],
)
def test_damaged_text(desk, change, expected):
    text = desk.frame.to_csv(index=False, lineterminator="\n")
    assert expected in desk.refusal(desk.file(change(text)))


@pytest.mark.parametrize(
    "suffix", ["xlsx", "xls", "sav", "dta", "sas7bdat", "parquet", "gz", "zip"]
)
def test_a_file_that_is_not_what_its_name_says(desk, suffix):
    message = desk.refusal(desk.file("id,form\n1,A\n" * 99, f"a.{suffix}"))
    assert f"a.{suffix} cannot be read as a .{suffix} file" in message


def test_other_faults_in_the_responses(desk):
    assert "Did you mean 'clean.csv'?" in desk.refusal(desk.folder / "claen.csv")
    assert "`responses` has no form 'Old'" in desk.refusal({2014: desk.frame, "Olde": desk.frame})
    assert "'1' is on one form twice" in desk.refusal(desk.changed(2, "id", 1), id_column="id")
    assert "The column 'language' is empty" in desk.refusal(desk.frame.assign(language=""))
    assert "also matches 'region'" in desk.refusal(desk.frame.assign(region=1), items=["L*", "R*"])
    nobody = desk.changed(desk.frame["form"] == "Old", desk.names, None)
    assert "Form 'Old' has nobody left, for no responses (60)" in desk.refusal(nobody)
    unsure = desk.changed(0, "age", 99)
    assert "puts '99' in 'old' and 'missing_codes'" in desk.refusal(unsure, missing_codes=[99])


def test_faults_in_the_items_table(desk):
    for items, expected in (
        (desk.items.rename(columns={"item": "name"}), "has no column 'item'"),
        (desk.items.rename(columns={"section": "sections"}), "Did you mean 'section'?"),
        (pd.concat([desk.items, desk.items[:1]]), "row 10 lists item 'L1' a second time"),
        (desk.items.assign(max_score="one"), "row 2: max_score is 'one'"),
        (desk.items.replace({"Reading": ""}), "row 6: item 'R1' has no section"),
        (desk.items.assign(min_score=1), "row 2: max_score is '1'"),
        (desk.items.assign(reverse="maybe"), "row 2: reverse is 'maybe'"),
        (pd.concat([desk.items, desk.items[:1].assign(form="Old", type="x")]), "'L1' differently"),
        (desk.items.assign(form="Old"), "Form 'Old' has no responses to 'L1'"),
    ):
        assert expected in desk.refusal(items=desk.csv(items, "items.csv"))


@pytest.mark.parametrize(
    ("raw", "scale", "expected"),
    [
        ([0, 1, 3], [1, 2, 3], "no row for raw score '2'"),
        ([0, 1, 2], [1, 3, 2], "out of order: the scale score falls at raw score 2 (row 4)"),
        ([0, 1, 1], [1, 2, 3], "has raw score 1 twice"),
        ([0, 1, 2], [1, "", 3], "row 3: scale is ''"),
        ([0, 1, 2], ["1,000", "1,100", "1,200"], "could mark thousands or decimals"),
    ],
)
def test_faults_in_a_scale_table(desk, raw, scale, expected):
    path = desk.csv(pd.DataFrame({"raw": raw, "scale": scale}), "scale.csv")
    assert expected in desk.refusal(scale=path)


@pytest.mark.parametrize(("excluded", "count"), [(["L2", "L3"], "no"), (["L2"], "1")])
def test_too_few_common_items(desk, excluded, count):
    settings = desk.settings(exclude_items=excluded)
    with pytest.raises(InputError, match=f"Listening: forms 2014 and Old have {count} common item"):
        equity.plan(desk.read(exclude_items=excluded), settings)


def test_every_problem_is_found_in_one_pass(desk):
    frame = desk.changed(1, "R1", "x")
    frame.loc[2, "R3"] = 99
    message = desk.refusal(
        frame,
        groups=["sex", "age"],
        reference_forms=["Old", "Older"],
        exclude_items=["Z"],
        scale=pd.DataFrame({"raw": [0, 2], "scale": [1, 2]}),
    )
    for part in ("'sex'", "'Older'", "'Z'", "'x'", "'99'", "no row for raw score"):
        assert part in message
    assert len(message.splitlines()) == 6


def test_limits(desk, monkeypatch):
    many = pd.concat([desk.frame] * 2).assign(language=np.arange(240))
    assert "'language' has over 200 groups, the limit" in desk.refusal(many)
    for limit in ("PEOPLE", "ITEMS", "FORMS", "COLUMNS", "CELLS", "VALUES", "LINE_LENGTH"):
        with monkeypatch.context() as patch:
            patch.setattr(limits, limit, 1)
            assert "limit" in desk.refusal(desk.folder / "clean.csv"), limit


CAPPED = """
import resource, sys
from scorelab import InputError, data
import pyarrow.parquet, python_calamine
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**31, used + 2**31))
for path in sys.argv[1:]:
    settings = data.settings_from("subscore_structure", {"responses": path, "items": "Q*"})
    try:
        data.read_responses(settings)
    except InputError as error:
        print(error)
print(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory through /proc")
def test_files_that_expand_hugely_are_refused_under_a_memory_cap(tmp_path):
    header = ",".join(f"Q{j}" for j in range(1000)).encode() + b"\n"
    fillers = {"rows": b"0," * 999 + b"0\n", "line": b"0" * 2000, "empty": b"\n" * 2000}
    for name, filler in fillers.items():  # 4 GB each
        packed = gzip.compress(header) + gzip.compress(filler * 5000) * 400
        (tmp_path / f"{name}.csv.gz").write_bytes(packed)
    with zipfile.ZipFile(tmp_path / "deep.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 70_000_000)
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "Q1", 1
    book.save(tmp_path / "far.xlsx")
    paths = sorted(tmp_path.iterdir())
    result = subprocess.run([sys.executable, "-c", CAPPED, *paths], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    deep, empty, far, line, rows, peak = result.stdout.splitlines()
    assert "over 300 times its size" in deep
    assert "mostly empty lines" in empty
    assert "reaches XFD1048576" in far
    assert "over 1,000,000 characters in a line" in line
    assert "over 300 times its size" in rows
    assert int(peak) < 600_000  # KB
