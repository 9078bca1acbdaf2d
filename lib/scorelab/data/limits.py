"""The largest input that is read. Each limit is far above real use."""

from scorelab.errors import InputError

PEOPLE = 5_000_000
ITEMS = 5_000
FORMS = 5_000
RATERS = 2_000
LEVELS = 200  # groups of one background variable, after collapsing
MAX_SCORE = 100  # points on one item; a study that fits an item model takes irt.MAX_POINTS
LONG_ROWS = 100_000_000
TABLE_ROWS = 200_000  # of an items or scale table
COLUMNS = 20_000
CELLS = 1_000_000_000  # read from one file, and people times items in one study
VALUES = 12_000_000  # different values, summed over the columns read from one file
SHEET_CELLS = 50_000_000  # a workbook's sheet is held in memory whole
LINE_LENGTH = 1_000_000
TEXT_BYTES = 8 * 2**30
WORKBOOK_BYTES = 2 * 2**30  # unpacked
EXPANSION = 300  # unpacked over packed size, for files that unpack to more than FREE_BYTES
FREE_BYTES = 64 * 2**20
STUDY_BYTES = 256 * 2**10
STUDY_DEPTH = 10
STUDY_VALUES = 50_000  # with aliases expanded


def check(name: str, size: int, limit: int, unit: str, remedy: str = "Use a sample.") -> None:
    """Refuse what is larger than its limit."""
    if size > limit:
        raise InputError(f"{name} has over {limit:,} {unit}, the limit. {remedy}")


def check_unpacked(name: str, size: int, packed: int, limit: int) -> None:
    """Refuse a file whose first `packed` bytes unpack to too much."""
    check(name, size, limit, "bytes")
    if size > FREE_BYTES:
        check(name, size // packed, EXPANSION, "times its size once unpacked", "Save it as CSV.")
