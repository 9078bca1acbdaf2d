"""Study files and the data that they name: reading, scoring, recoding and checking."""

from scorelab.data.background import NOT_REPORTED, option_table
from scorelab.data.drafting import Draft, draft
from scorelab.data.locations import input_files, published
from scorelab.data.reading import read_responses
from scorelab.data.scale import read_scale
from scorelab.data.settings import (
    EquitySettings,
    PowerSettings,
    ResponseSettings,
    Settings,
    SubscoreSettings,
)
from scorelab.data.study_file import load_study, settings_from
from scorelab.shipped import shipped

__all__ = [
    "NOT_REPORTED",
    "Draft",
    "EquitySettings",
    "PowerSettings",
    "ResponseSettings",
    "Settings",
    "SubscoreSettings",
    "draft",
    "input_files",
    "load_study",
    "option_table",
    "published",
    "read_responses",
    "read_scale",
    "settings_from",
    "shipped",
]
