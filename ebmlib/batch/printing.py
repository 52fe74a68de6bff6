"""Cutting a table of text into parts that each fit on an A4 page."""

import math

type Rows = list[list[str]]  # the headings come first

LONGEST_CELL = 24  # characters; a longer cell is wrapped
_PAGE_WIDTH, _CELL_PADDING = 118, 2  # in characters too
_PAGE_ROWS = 36  # even if each takes two lines
_MAX_KEYS = 3


def _n_keys(rows: Rows) -> int:
    """How many of the first columns it takes to tell the rows apart."""
    for count in range(1, _MAX_KEYS):
        if len({tuple(row[:count]) for row in rows}) == len(rows):
            return count
    return _MAX_KEYS


def _column_runs(rows: Rows) -> list[list[int]]:
    """Each run starts with the keys."""
    widths = [
        _CELL_PADDING + min(LONGEST_CELL, max(map(len, [*heading.split(), *cells, ""])))
        for heading, *cells in zip(*rows, strict=True)
    ]
    keys = range(min(_n_keys(rows), len(widths)))
    runs = [list(keys)]
    for column in range(len(keys), len(widths)):
        if sum(widths[index] for index in [*runs[-1], column]) > _PAGE_WIDTH:
            runs.append(list(keys))
        runs[-1].append(column)
    return runs


def parts(rows: Rows) -> list[Rows]:
    headings, *body = rows
    if not body:
        return [rows]
    height = math.ceil(len(body) / math.ceil(len(body) / _PAGE_ROWS))
    return [
        [[row[index] for index in run] for row in [headings, *body[top : top + height]]]
        for run in _column_runs(rows)
        for top in range(0, len(body), height)
    ]
