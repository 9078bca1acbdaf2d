"""What the sections share: headings, and the findings that each leaves for the summary."""

from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from scorelab import data
from scorelab.equity.design.structure import KEYS
from scorelab.reporting import Block, Report

PAPER = "Yoo et al. (2019)"


class Urgency(IntEnum):
    """The order of the findings, and of the steps that they call for."""

    FAILED = 0
    ACT = 1
    CAUTION = 2
    OPEN = 3
    CLEAR = 4
    ASSUMED = 5
    BACKGROUND = 6  # follows the first screen


class Finding(NamedTuple):
    """A row of the summary. `evidence` names tables and figures; `lead` joins the headline."""

    urgency: Urgency
    topic: str
    text: str | Block
    evidence: tuple[str, ...] = ()
    step: str | None = None
    lead: str | None = None


class BaseReport(Report):
    keys = tuple(KEYS)
    headings = {
        "dtm": "DTM",
        "remsd": "REMSD",
        "resd": "RESD",
        "mean_diff": "Mean difference",
        "mean_diff_se": "SE",
        "mean_diff_low": "Mean, from",
        "mean_diff_high": "Mean, to",
        "resd_low": "Lower bound",
        "resd_high": "Upper bound",
        "resd_noise": "Noise alone",
        "remsd_low": "Lower bound",
        "remsd_high": "Upper bound",
        "remsd_noise": "Noise alone",
        "tau": "SD between",
        "p_links_agree": "p, links agree",
        "n_needed": "N to settle it",
        "r_new": "Anchor r, new",
        "r_reference": "Anchor r, reference",
        "alpha_new": "Alpha, new",
        "alpha_reference": "Alpha, reference",
        "rms_gap": "RMS gap",
        "dif_new": "DIF, new",
        "dif_reference": "DIF, reference",
        "effect_se": "SE",
        "resd_ability": "RESD from ability",
        "mean_diff_ability": "Mean difference from ability",
        "resd_remaining": "RESD remaining",
        "largest_resd": "Largest RESD",
        "n_effective": "Effective N",
        "r_forms": "Correlation of the forms",
        "b_new": "Difficulty, new",
        "b_reference": "Difficulty, reference",
        "cut_score": "Pass mark",
        "low": "From",
        "high": "To",
        "pass_rate_own": "By its own conversion",
        "resd_3pl": "RESD, 3PL",
        "mean_diff_3pl": "Mean difference, 3PL",
        "verdict_3pl": "Verdict, 3PL",
        "decisions_changed": "Pass or fail changed",
        "passes": "Pass mark reached",
        "a": "Slope a",
        "b": "Difficulty b",
        "c": "Guessing c",
    }

    one_score = False
    leading: Sequence[Block] = ()  # what a study without subgroups shows with its findings

    @cached_property
    def found(self) -> dict[str, list[Finding]]:
        """Each step's findings. A cell that is run again replaces its own."""
        return {}

    def published(self, number: int) -> pd.DataFrame | None:
        """One of the paper's tables. They stand beside the stand-in's, and beside no other data."""
        stand_in = getattr(self.settings, "example", None) == "equity_stand_in"
        return data.published(f"equity_table{number}") if stand_in else None

    def beside(self, ours: pd.DataFrame, published: pd.DataFrame | None) -> pd.DataFrame:
        """Our columns, then the same columns as the paper printed them."""
        if published is None:
            return ours
        theirs = published.convert_dtypes().reindex_like(ours)
        return pd.concat({"Simulated": ours, "Published": theirs}, axis=1)

    def table(self, name: str | None, frame: pd.DataFrame, caption: str, **options: Any) -> Block:
        """As any report's, but a test with only one score is shown without a column for it."""
        shown = frame if options.get("show") is None else options["show"]
        if self.one_score and "section" in shown.index.names[: shown.index.nlevels - 1]:
            shown = shown.droplevel("section")
        elif self.one_score and shown.columns.names == [None]:
            shown = shown.drop(columns="section", errors="ignore")
        return super().table(name, frame, caption, **options | {"show": shown})

    def table_if_any(
        self,
        name: str,
        frame: pd.DataFrame,
        caption: str,
        show: pd.DataFrame | None = None,
        **options: Any,
    ) -> Block | None:
        """Save a table, and display it, or `show` in its place, unless that is empty."""
        if len(frame if show is None else show):
            return self.table(name, frame, caption, show=show, **options)
        self.save(name, frame, caption)
        return None
