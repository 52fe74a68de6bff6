"""The subcommands of `ebm` and their options. Each names the module whose `main` takes them."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any

import ebmlib
from ebmlib.study import bundled

_ABOUT = "Learn the order in which biomarkers become abnormal, and stage each subject."
_STUDY = f"a study file, or one of: {', '.join(bundled.STUDIES)}"
_NEW_SITES = "set the offsets of a site that the model hasn't seen, from that site's controls"


def _at_least_one(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise ArgumentTypeError("give a whole number of at least 1")
    return int(text)


def _for_reading(add: Any) -> None:
    add("--sheet", help="the workbook's sheet, if several fit")
    add("--decimal", choices=".,", metavar="MARK", help="the decimal mark, if open")
    add("--encoding", help="for text that is neither Unicode nor Western European")


def _for_new_rows(add: Any) -> None:
    add("model", type=Path, help="a model saved by `ebm fit` or `ebm run`")
    add("table", type=Path, help="raw values, under the same names as in training")
    _for_reading(add)
    add("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y")
    add("--missing", action="append", metavar="[COLUMN=]CODE", help="for no value; repeatable")
    add("--trust-units", action="store_true", help="accept values unlike the fit's")
    add("--new-sites", action="store_true", help=_NEW_SITES)
    add("--control", action="append", metavar="LABEL", help="whom --new-sites takes as controls")


def new_parser() -> ArgumentParser:
    parser = ArgumentParser("ebm", None, _ABOUT, "A research tool, not a medical device.")
    parser.add_argument("--version", action="version", version=f"ebmlib {ebmlib.__version__}")
    commands = parser.add_subparsers(required=True)

    def command(name: str, purpose: str, module: str = "") -> Any:
        own = commands.add_parser(name, help=purpose)
        own.set_defaults(module=f"ebmlib.batch.commands.{module or name}")
        return own.add_argument

    add = command("run", "run the notebooks on the cohort and its subgroups, and write a report")
    add("study", nargs="?", default=bundled.DEFAULT_STUDY, help=_STUDY)
    add("--out", type=Path, metavar="DIR", help="default: results/<study>")
    add("--replace", action="store_true", help="replace other results that a run left in --out")
    add("--subgroup", action="append", dest="subgroups", metavar="NAME", help="may be repeated")
    add("--jobs", type=_at_least_one, dest="cores", metavar="N", help="cores to use; default: all")
    add("--model", type=Path, dest="model_file", help="validate this saved model, with no refit")
    add("--new-sites", action="store_true", help=_NEW_SITES)
    add("--notebooks", type=Path, metavar="DIR", default=bundled.NOTEBOOKS, help="edited copies")

    add = command("init", "print a draft study file")
    add("table", type=Path, help="CSV, Excel, SPSS or the like; or an ADNI folder")
    _for_reading(add)

    add = command("fit", "check a study, fit it, print the order and save the model")
    add("study", help=_STUDY)
    add("--out", type=Path, metavar="MODEL", help="where to save it, as JSON")
    add("--subgroup", default="all", metavar="NAME", help="whose order to learn")

    _for_new_rows(command("stage", "stage a table's rows, as CSV on standard output"))

    add = command("forecast", "forecast each subject's biomarkers and risks, as CSV", "stage")
    _for_new_rows(add)
    add("--years", required=True, help="how long after the last visit, such as 1,3")

    add = command("notebooks", "copy the notebooks out for editing")
    add("folder", type=Path, help="where to put them")
    return parser
