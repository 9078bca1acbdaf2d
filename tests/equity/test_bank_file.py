"""Reading a bank's table. The R tables are mirt's and TAM's own, for one simulated test."""

import numpy as np
import pandas as pd
import pytest

from scorelab import InputError, irt
from scorelab.equity.design.bank_file import bank_curves, read_bank

SAME_ITEMS = {
    "scorelab": """section,form,variable,group,item,a,b,c,d1,d2
        T,old,Total,Total,Q1,0.919,-1.034,0,0.950,
        T,old,Total,Total,Q5,0.928,0.549,0,0.169,-1.019
        T,old,gender,f,Q1,2,2,0,-4,""",
    "typed": "Item;A;B;D1;D2\nQ1;0,919;-1,034;;\nQ5;0,928;0,549;0,731;-0,731",
    "mirt": """"","a1","d","g","u","ak0","ak1","ak2","d0","d1","d2"
        "Q1",0.91904,0.95017,0,1,NA,NA,NA,NA,NA,NA
        "Q5",0.92832,NA,NA,NA,0,1,2,0,0.16912,-1.01893""",
    "TAM item": """"","item","xsi.item","AXsi_.Cat1","AXsi_.Cat2","B.Cat1.Dim1","B.Cat2.Dim1"
        "Q1","Q1",-0.95017,-0.95017,NA,0.91902,0
        "Q5","Q5",0.50942,-0.16914,1.01884,0.92824,1.85647""",
    "TAM item_irt": """"","item","alpha","beta","tau.Cat1","tau.Cat2"
        "1","Q1",0.91902,-1.03390,NA,NA
        "5","Q5",0.92824,0.54881,-0.73102,0.73102""",
}


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "bank.csv").write_text("\n".join(map(str.strip, text.splitlines())))
        return read_bank(tmp_path / "bank.csv", **options)

    return read


@pytest.mark.parametrize("dialect", SAME_ITEMS)
def test_every_dialect_gives_the_same_items(read, dialect):
    bank = read(SAME_ITEMS[dialect])
    assert bank["item"].tolist() == ["Q1", "Q5"]
    curves = bank_curves(bank["curves"])
    assert curves.slope == pytest.approx([0.919, 0.928], abs=1e-3)
    assert curves.intercept.ravel() == pytest.approx([0, 0.95, -np.inf, 0, 0.169, -1.019], abs=2e-3)


def test_a_scaling_constant_and_guessing_reach_the_curves():
    table = pd.DataFrame({"item": ["x"], "a": [0.8], "b": [0.5], "c": [0.2]})
    curves = bank_curves(read_bank(table, scaling=1.7)["curves"])
    assert curves.true_score([1.0]) == pytest.approx(0.2 + 0.8 / (1 + np.exp(-1.7 * 0.8 * 0.5)))


@pytest.mark.parametrize(
    "text, words",
    [
        ("item,a,b\nQ1,1,0\nQ2,x,0", "row 3, item 'Q2': a is 'x'"),
        ("item,a,b\nQ1,1,0\nq1,1,0", "row 3, item 'q1': name each item once"),
        ("item,a,b\nQ1,1,", "row 2, item 'Q1': it has no difficulty"),
        ("item,a,b\nQ1,1,0\nQ2,,1", "row 3, item 'Q2': a is ''"),
        ("item,a,b\nQ1,1,0\nTotal,1,0", "sums up the others"),
        ("item,form,a,b\nQ1,old,1,0\nQ2,,1,0", "its form is blank"),
        ("item,a,b,c\nQ1,1,0,20", "guessing as a share"),
        ("item,a,b,d1,d2\nQ1,1,0,1,2", "do not settle what they are"),
        ("item,a1,d1,d2\nQ1,1.2,0.5,-1.8", "Graded response"),
        ("item,a,b1,b2\nQ1,1.2,-0.4,1.5", "Graded response"),
        ("item,a1,a2,d\nQ1,1,0.5,0", "second dimension"),
        ("name,a,b\nQ1,1,0", "no column 'item'"),
        ("item,slope,b\nQ1,1.2,0", "numbers in 'slope'"),
        ("item,,b,\nQ1,1.2,0,", "numbers in 'column 2', and"),
        ("item,b,guessing\nQ1,0,20%", "numbers in 'guessing'"),
        ("item,b,tau1,tau2\nQ1,0,,\nQ2,0,-1,1", "numbers in 'tau1', 'tau2'"),
        (",Dffclt,Dscrmn\nQ1,0.3,1.1", "numbers in 'Dffclt', 'Dscrmn'"),
        ('"; ITEM old"\n";ENTRY","MEASURE","NAME"\n1,-0.27,"Q1"', "item: NAME, b: MEASURE"),
        ("1\tQ1\t1\t0.3\t1.1\n1\tQ2\t1\t0.7\t0.8", "no header.*`item`, the difficulty `b`"),
        ("item,b,d1,d2\nQ1,0.2,-0.8,0.8", "reverse order.*thresholds: .d1, d2."),
        ("item,a,b,c,d\nQ1,1.4,-0.1,0,1", "'d' is 1, but the other columns make it 0.14"),
        ("item,a,alpha,b\nQ1,1,1.7,0", "'alpha' is 1.7"),
        ("item,a,b,u\nQ1,1,0,0.95", "'u' is 0.95"),
        ("item,a1,ak0,ak1,ak2,d0,d1,d2\nQ1,1,0,0.4,2,0,1,0", "'ak1' is 0.4.*GPCM"),
        (
            "item,AXsi_.Cat1,AXsi_.Cat2,B.Cat1.Dim1,B.Cat2.Dim1\nQ1,0,1,0.3,1.2",
            "Dim1' is 1.2.*GPCM",
        ),
        ("item,b,points\nQ1,0,1.5", "`points` of 1.5"),
    ],
)
def test_bad_tables_are_refused_by_row(read, text, words):
    with pytest.raises(InputError, match=words):
        read(text)


@pytest.mark.parametrize(
    "text, columns",
    [
        ("NAME,slope,MEASURE,SE\nQ5,0.928,0.549,.1", "item:NAME a:slope b:MEASURE ignore:SE"),
        ("item,NAME,a,b,d\n1,Q5,0.928,0.549,1", "item:name u:d"),
        ("item,a,beta\nQ5,0.928,-0.549", "easiness:beta"),
        ("item,a,b\nQ5,0.549,0.928", "a:b b:a"),
        ("item,a,b,t1,t2\nQ5,0.928,0.549,-0.731,0.731", "thresholds:t1,t2"),
        ("item,a,b,d1,d2\nQ5,0.928,0.549,-0.731,0.731", "thresholds:d1,d2"),
        ("item,a,b1,b2\nQ5,0.928,-0.182,1.280", "step_difficulties:b1,b2"),
        ("item,a,d1,d2\nQ5,0.928,0.169,-1.019", "intercepts:d1,d2"),
        ("item,a,b,d1,d2\nQ5,0.928,0.549,-0.7,0.7", "muraki_steps:d1,d2"),
    ],
)
def test_declared_columns_are_read_as_declared(read, text, columns):
    pairs = (entry.split(":") for entry in columns.split())
    bank = read(text, columns={role: names.split(",") for role, names in pairs})
    curves = bank_curves(bank["curves"])
    assert bank["item"].tolist() == ["Q5"]
    assert (*curves.slope, *curves.difficulty) == pytest.approx((0.928, 0.549), abs=1e-3)
    if len(curves.points) == 3:
        expected = -1.159 if "muraki" in columns else 0.169
        assert curves.intercept[0, 1] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    "columns, words",
    [
        ({"slope": ["x"]}, "'slope' is unknown"),
        ({"a": ["slop"]}, "no column 'slop'.*Did you mean 'slope'"),
        ({"a": ["slope", "b"]}, "one column"),
        ({"a": ["slope"], "ignore": ["slope"]}, "twice"),
        ({"thresholds": ["slope"]}, "'slope' is 2, but the other columns make it 0"),
    ],
)
def test_bad_declarations_are_refused(read, columns, words):
    with pytest.raises(InputError, match=words):
        read("item,slope,b\nQ1,2,0", columns=columns)


def test_columns_of_text_need_no_declaration(read):
    assert len(read("item,topic,key,b\nQ1,verbs,A,0\nQ2,nouns,C,1")) == 2


def test_one_coincidence_does_not_turn_steps_into_intercepts(read):
    """Q1's d2 happens to be -2ab, as an intercept would be."""
    curves = bank_curves(read("item,b,d1,d2\nQ1,0.3,0.6,-0.6\nQ2,1,0.5,-0.5")["curves"])
    assert curves.intercept[:, 1] == pytest.approx([0.3, -0.5])


def test_an_item_on_which_nobody_earned_nothing_reads_back():
    rng = np.random.default_rng(0)
    ability = rng.normal(size=(400, 1))
    scores = np.digitize(ability + rng.normal(size=(400, 5)), [-1, 0.5]) + np.eye(5, dtype=int)[0]
    fit = irt.calibrate(scores)
    curves = bank_curves(read_bank(fit.items)["curves"])
    assert curves.expected([-1, 1]) == pytest.approx(fit.curves.expected([-1, 1]))
