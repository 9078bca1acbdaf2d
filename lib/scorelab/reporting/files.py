"""Where a report's tables and figures are written."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from scorelab.reporting.old_workbook import write_workbook
from scorelab.reporting.tables import write_table

if TYPE_CHECKING:
    from scorelab.reporting.images import Drawing


class Files:
    """Writes into a folder, or nowhere if there is none. Every `stem` is a safe file name."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self._tables: dict[str, tuple[pd.DataFrame, str]] = {}

    def table(self, stem: str, frame: pd.DataFrame, caption: str) -> None:
        if self.folder:
            self._tables[stem] = frame.copy(deep=False), caption
            write_table(self._path(self.folder / "tables", f"{stem}.csv"), frame)

    def figure(self, stem: str, drawing: "Drawing", stamp: str | None) -> str:
        """Draw and save the figure, and return the attributes of an <img> that shows it."""
        from scorelab.reporting.images import Picture

        picture = Picture(drawing, stamp)
        for suffix, content in [("png", self.folder and picture.png), ("svg", picture.svg)]:
            if self.folder and content:
                self._path(self.folder / "figures", f"{stem}.{suffix}").write_bytes(content)
        return picture.attributes()

    def text(self, name: str, content: str) -> None:
        if self.folder:
            self._path(self.folder, name).write_bytes(content.encode())

    def finish(self, title: str) -> None:
        """Called once the findings are known, when nothing more will be saved."""
        if self.folder:
            write_workbook(self.folder, title, self._tables)

    @staticmethod
    def _path(folder: Path, name: str) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        return folder / name
