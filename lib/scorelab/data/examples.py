"""The shipped data. An example's files are written on demand, and read like any user's."""

import hashlib
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from platformdirs import user_cache_path

from scorelab.errors import InputError
from scorelab.examples import NAMES
from scorelab.shipped import PACKAGE, shipped


def example_folder(name: str, seed: int = 0) -> Path:
    """The folder in the user's cache that holds this example, written first if need be.

    The folder appears whole or not at all. When two runs write it at once, both get the first
    one to be finished.
    """
    if name not in NAMES:
        raise InputError(f"There is no example {name!r}. Choose from {', '.join(sorted(NAMES))}.")
    cache = user_cache_path("scorelab", appauthor=False) / "examples"
    folder = cache / f"{name}-seed{seed}-{_fingerprint()}"
    if folder.is_dir():
        return folder
    generator = import_module(f"scorelab.examples.{name}")
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=cache, prefix=".writing-") as scratch:
            draft = Path(scratch, name)
            draft.mkdir()
            generator.write(draft, seed)
            draft.rename(folder)
    except OSError as error:
        if not folder.is_dir():
            raise InputError(
                f"The example {name} could not be written to {cache}: {error.strerror}. "
                "Make room there, or set XDG_CACHE_HOME to a folder that you can write to."
            ) from error
    return folder


def _sources() -> list[Path]:
    """The files that decide what the examples hold."""
    return [
        *sorted(PACKAGE.glob("examples/*.py")),
        PACKAGE / "psychometrics" / "irt" / "curves.py",
        *sorted(shipped("data", "published").glob("*.csv")),
    ]


def _fingerprint() -> str:
    """Changes with the generators, and with NumPy, whose random streams may differ by release."""
    digest = hashlib.sha256(version("numpy").encode())
    for source in _sources():
        digest.update(source.read_bytes())
    return digest.hexdigest()[:12]


def published(name: str) -> pd.DataFrame:
    """A table transcribed from one of the papers."""
    path = shipped("data", "published", f"{name}.csv")
    return pd.read_csv(path, keep_default_na=False, na_values=[""])
