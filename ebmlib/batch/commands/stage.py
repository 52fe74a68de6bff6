"""`ebm stage`."""

import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ebmlib.batch.commands import add_new_sites_option, add_reading_options, advising_options, tell
from ebmlib.errors import InputError, Problems

if TYPE_CHECKING:
    from ebmlib.study.new_rows import NewRows

HELP = "stage a table's rows, as CSV on standard output"


def add_arguments(parser: ArgumentParser) -> None:
    add_reading_options(parser)
    parser.add_argument("model", type=Path, help="a model saved by `ebm fit` or `ebm run`")
    parser.add_argument(
        "table", type=Path, help="raw values, under the training table's column names"
    )
    parser.add_argument("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y")
    parser.add_argument(
        "--missing",
        action="append",
        metavar="[COLUMN=]CODE",
        help="a code for no value; may be repeated",
    )
    parser.add_argument(
        "--trust-units", action="store_true", help="accept values far from the training data's"
    )
    add_new_sites_option(parser)
    parser.add_argument(
        "--control",
        action="append",
        metavar="LABEL",
        help="with --new-sites, the controls' diagnosis, if not as in training; may be repeated",
    )


@contextmanager
def new_rows(
    model: Path,
    table: Path,
    trust_units: bool,
    new_sites: bool,
    control: list[str] | None,
    **reading: Any,
) -> Iterator[NewRows]:
    """The table as the model takes it. Warnings follow, once the work on it has succeeded."""
    from ebmlib.models.model_file import read_model
    from ebmlib.models.sites import control_labels
    from ebmlib.study.new_rows import read_new_rows

    if control and not new_sites:
        raise InputError("--control says whom --new-sites takes offsets from. Give both.")
    learned = read_model(model)
    controls = (control or control_labels(learned)) if new_sites else None
    with advising_options():
        rows = read_new_rows(learned, table, not trust_units, controls, **reading)
        with Problems(table.name).fatal():
            yield rows
    tell(*(f"warning: {note}" for note in rows.notes))
    tell(*(f"warning: when the model was fitted: {message}" for message in learned.warnings))
    if learned.synthetic:
        tell(
            "warning: this model was fitted to synthetic data. Its "
            "results say nothing about real people."
        )


def main(**options: Any) -> None:
    from ebmlib.files import to_csv

    with new_rows(**options) as rows:
        stages = rows.stages()
    sys.stdout.write(to_csv(stages))
    if n_empty := stages["stage"].isna().sum():
        tell(f"{n_empty} row(s) have no measurement to go by, and so no stage.")
