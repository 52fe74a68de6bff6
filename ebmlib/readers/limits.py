"""Limits on input, well above real cohorts. Each is checked before the memory is spent."""

from ebmlib.errors import InputError

MAX_BYTES = 1_000_000_000
MAX_ROWS = 5_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 200_000_000
MAX_BIOMARKERS = 1_000


def check_limit(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"{size:,} {what} is past the limit of {limit:,}. Split it or trim it.")


def check_shape(n_rows: int, n_columns: int) -> None:
    check_limit("rows", n_rows, MAX_ROWS)
    check_limit("columns", n_columns, MAX_COLUMNS)
    check_limit("cells", n_rows * n_columns, MAX_CELLS)
