"""From results to a report: tables, figures, running a notebook and the HTML page."""

from scorelab.reporting.blocks import Block
from scorelab.reporting.report import Findings, Report
from scorelab.reporting.tables import read_table

__all__ = ["Block", "Findings", "Report", "read_table"]
