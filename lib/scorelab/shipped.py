"""Where the notebooks and data that come with scorelab are."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent


def shipped(*parts: str) -> Path:
    """A path under notebooks/ or data/: inside the package in a wheel, else in the checkout."""
    bundled = PACKAGE / "_shipped"
    return (bundled if bundled.is_dir() else PACKAGE.parents[1]).joinpath(*parts)
