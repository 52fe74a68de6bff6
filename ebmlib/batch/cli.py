"""The `ebm` command. Heavy imports wait until a subcommand needs them."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

import ebmlib
from ebmlib.errors import InputError
from ebmlib.study import bundled


def _at_least_one(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError("give a whole number of at least 1")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ebm",
        description="Learn the order in which biomarkers become abnormal, and stage each subject. "
        "A research tool, not a medical device.",
    )
    parser.add_argument("--version", action="version", version=f"ebmlib {ebmlib.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    study_help = f"a study file, or one of: {', '.join(bundled.STUDIES)}"
    reading = argparse.ArgumentParser(add_help=False)
    reading.add_argument("--sheet", help="the workbook's sheet, if several fit")
    reading.add_argument(
        "--decimal", choices=".,", metavar="MARK", help="the decimal mark, if open"
    )
    reading.add_argument("--encoding", help="for text that is neither Unicode nor Western European")

    run = commands.add_parser(
        "run", help="run the eight notebooks for each subgroup, and write a report"
    )
    run.add_argument("study", nargs="?", default=bundled.DEFAULT_STUDY, help=study_help)
    run.add_argument("--out", type=Path, metavar="DIR", help="default: results/<study>")
    run.add_argument(
        "--subgroup", action="append", metavar="NAME", help="only this one; may be repeated"
    )
    run.add_argument("--jobs", type=_at_least_one, metavar="N", help="cores to use; default: all")
    run.add_argument(
        "--model", type=Path, help="validate this saved model on the study, with no refit"
    )
    run.add_argument(
        "--notebooks",
        type=Path,
        metavar="DIR",
        default=bundled.NOTEBOOKS,
        help="run your edited copies",
    )

    init = commands.add_parser("init", parents=[reading], help="print a draft study file")
    init.add_argument(
        "table", type=Path, help="CSV, TSV, Excel, Parquet, SPSS or Stata; or an ADNI folder"
    )

    fit = commands.add_parser(
        "fit", help="check a study, fit it, print the order and save the model"
    )
    fit.add_argument("study", help=study_help)
    fit.add_argument("--out", type=Path, metavar="MODEL", help="where to save the model, as JSON")
    fit.add_argument(
        "--subgroup", default="all", metavar="NAME", help="learn the order in this subgroup"
    )

    stage = commands.add_parser(
        "stage", parents=[reading], help="stage a table's rows, as CSV on standard output"
    )
    stage.add_argument("model", type=Path, help="a model saved by `ebm fit` or `ebm run`")
    stage.add_argument(
        "table", type=Path, help="raw values, under the training table's column names"
    )
    stage.add_argument("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y")
    stage.add_argument(
        "--trust-units", action="store_true", help="accept values far from the training data's"
    )

    copy = commands.add_parser("notebooks", help="copy the notebooks out for editing")
    copy.add_argument("folder", type=Path, help="where to put them")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    for name in ("SIGTERM", "SIGHUP"):  # clean up after these as after Ctrl-C
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        from ebmlib.batch import commands

        status: int = getattr(commands, options.pop("command"))(**options) or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as in `ebm stage ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (InputError, OSError) as error:
        for line in str(error).splitlines():
            print(f"error: {line}", file=sys.stderr)
        return 2
    except MemoryError:
        print("error: the table doesn't fit in this machine's memory. Split it.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130


if __name__ == "__main__":
    sys.exit(main())
