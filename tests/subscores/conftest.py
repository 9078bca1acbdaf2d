import ast
import contextlib
import io
import json
import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from scorelab import subscores
from scorelab.reporting import Result
from scorelab.shipped import shipped
from scorelab.subscores.simulation import correlated_traits, simulate


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def make(rng):
    """A simulated test whose clusters' traits have the given correlation."""

    def make(sizes=(10, 10, 10), correlation=0.6, people=2000, **options):
        abilities = correlated_traits(people, len(sizes), correlation, rng)
        return simulate(abilities, sizes, rng, **options)

    return make


@pytest.fixture
def prepare():
    """A data set with its trait, folds, and the partition that its sections declare."""

    def prepare(scores, items, groups=None):
        background = None if groups is None else pd.DataFrame({"group": groups})
        sample = subscores.data_set(scores, items.assign(section=items["cluster"]), background)
        trait = subscores.one_trait(sample)
        return SimpleNamespace(
            data=sample,
            trait=trait,
            folds=subscores.fold_sums(sample, trait),
            partition=next(iter(subscores.declared_partitions(sample.items)), None),
        )

    return prepare


@pytest.fixture(scope="session")
def run():
    """Run the study's notebook in this process, with any warning an error.

    Nothing is drawn or written unless `output_dir` is given, since that takes most of the time.
    """
    notebook = json.loads(shipped("notebooks", "subscore_structure.ipynb").read_bytes())

    def run(responses, items, slip=("", ""), **parameters):
        given = {"responses": responses, "items": items, "replications": 20, **parameters}
        given = {key: value for key, value in given.items() if value is not None}
        names, shown = {}, []
        with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
            warnings.simplefilter("error")
            for cell in notebook["cells"]:
                if cell["cell_type"] == "code":
                    shown.append(evaluate("".join(cell["source"]).replace(*slip), names))
                if "parameters" in cell["metadata"].get("tags", []):
                    names |= {"study_file": None} | given
            tables = {table.name: frame for table, frame in shown[-1].tables().items()}
            views = [result.shown for result in shown if isinstance(result, Result)]
        return SimpleNamespace(
            tables=tables,
            table=tables.__getitem__,
            findings=views[-1].text,
            text="\n".join(view.text for view in views),
            names=names,
        )

    return run


def evaluate(source, names):
    """Run a cell as Jupyter would, and return the value of a closing expression."""
    tree = ast.parse(source)
    last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else None
    exec(compile(tree, "cell", "exec"), names)
    return last and eval(compile(ast.Expression(last), "cell", "eval"), names)
