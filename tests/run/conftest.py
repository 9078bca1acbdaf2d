import sys

import matplotlib as mpl
import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """`shell.run(*cells)` stops at an error, and returns it. `shell.screen` is what is shown."""

    def run(*cells):
        results = (shell.run_cell(cell, store_history=True).error_in_exec for cell in cells)
        return next(filter(None, results), None)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # IPython replaces it.
    config = Config(HistoryManager={"enabled": False})
    shell = InteractiveShell.instance(config=config, ipython_dir=str(tmp_path))
    shell.screen, shell.run = [], run
    shell.display_pub.publish = lambda data, *_, **__: shell.screen.append(data["text/plain"])
    with mpl.rc_context():
        yield shell
    InteractiveShell.clear_instance()
