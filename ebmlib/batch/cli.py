"""The `ebm` command. Heavy imports wait until a subcommand needs them."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence

import ebmlib
from ebmlib.batch.commands import fit, init, notebooks, run, stage
from ebmlib.errors import InputError

COMMANDS = {"run": run, "init": init, "fit": fit, "stage": stage, "notebooks": notebooks}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ebm",
        description="Learn the order in which biomarkers become abnormal, and stage each subject. "
        "A research tool, not a medical device.",
    )
    parser.add_argument("--version", action="version", version=f"ebmlib {ebmlib.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in COMMANDS.items():
        command.add_arguments(commands.add_parser(name, help=command.HELP))
    return parser


def _drop_output() -> None:
    """Or Python would try to write it again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    for name in ("SIGTERM", "SIGHUP"):  # clean up after these as after Ctrl-C
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        status: int = COMMANDS[options.pop("command")].main(**options) or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as in `ebm stage ... | head`
        _drop_output()
        return 0
    except (InputError, OSError) as error:
        try:
            sys.stdout.flush()
        except OSError:  # its disk is full
            _drop_output()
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
