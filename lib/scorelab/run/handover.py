"""The private folder through which a study's kernel, its writers and the command pass things on.

It lies inside the staged output folder, and is removed before that is published.
"""

import pickle
import re
from pathlib import Path
from typing import Any

CLOSED = "closed"  # the workbook's title, once nothing more will come
RECORD = "record"  # for run.json, with the keys that the study sets
LOG = "log"  # what the writers print
_PLACE = re.compile(r'src="queued:([\w-]+)"')


def put(path: Path, content: object) -> None:
    """The file appears whole."""
    draft = path.with_suffix(".draft")
    draft.write_bytes(pickle.dumps(content))
    draft.replace(path)


def get(path: Path) -> Any:
    return pickle.loads(path.read_bytes())


def place(stem: str) -> str:
    """What stands for the attributes of a figure's <img> until it has been drawn."""
    return f'src="queued:{stem}"'


def fill(queue: Path, html: str) -> str:
    """The markup, with the finished figures in their places."""
    return _PLACE.sub(lambda found: get(queue / f"{found[1]}.image"), html)
