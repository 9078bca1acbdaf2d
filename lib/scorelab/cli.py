"""The scorelab command. Each subcommand imports what it needs, so that --help is instant."""

import argparse
import io
import logging
import shutil
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from scorelab.errors import FULL_DISK, STOPS, InputError, is_full_disk
from scorelab.shipped import shipped

EXIT_STATUS = """exit status:
  0  finished, whatever the findings
  1  a fault in scorelab or the machine
  2  refused input; the message names the place and the remedy"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    for stream in (sys.stdout, sys.stderr):  # A legacy code page cannot spell every path.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    options = _parser().parse_args(arguments)
    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # Its notices need no action.
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)  # of tasks that Ctrl-C cut off
    stops = [stop for stop in STOPS if signal.getsignal(stop) != signal.SIG_IGN]  # nohup
    before = {stop: signal.signal(stop, signal.default_int_handler) for stop in stops}
    try:
        return options.command(options)
    except InputError as error:
        print(error, file=sys.stderr)
        return 2
    except OSError as error:
        if not is_full_disk(str(error)):
            raise
        print(FULL_DISK, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. Unfinished runs changed no earlier output.", file=sys.stderr)
        return 130
    finally:
        for stop, handler in before.items():
            signal.signal(stop, handler)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="scorelab",
        description="Score equity and subscore studies, from item responses to a report.",
        epilog=EXIT_STATUS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(command: Callable[[argparse.Namespace], int]) -> argparse.ArgumentParser:
        about = command.__doc__
        made = commands.add_parser(command.__name__, help=about, description=about)
        made.set_defaults(command=command)
        return made

    drafting = add(init)
    drafting.add_argument("responses", type=Path, metavar="RESPONSES", help="a response file")
    drafting.add_argument(
        "--out", type=Path, default=Path(), metavar="DIR", help="default: the current folder"
    )
    drafting.add_argument("--encoding", metavar="NAME", help="of a text file, such as shift_jis")

    running = add(run)
    running.add_argument("studies", type=Path, nargs="+", metavar="STUDY.yml", help="study files")
    running.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="the output folder; several studies go into DIR/<file stem>/",
    )

    scoring = add(score)
    scoring.add_argument("results", type=Path, metavar="RESULTS", help="a study's output folder")
    scoring.add_argument(
        "responses", type=Path, metavar="RESPONSES", help="a file laid out like that study's"
    )
    scoring.add_argument("--out", type=Path, required=True, metavar="FILE", help="a CSV to write")
    scoring.add_argument(
        "--study", type=Path, metavar="STUDY.yml", help="its study file, for any answer keys"
    )
    scoring.add_argument("--sheet", metavar="NAME", help="of a workbook, if several would fit")
    scoring.add_argument("--encoding", metavar="NAME", help="of a text file, such as cp1252")
    scoring.add_argument(
        "--subscores", metavar="SOURCE", help="such as section; default: the recommended set"
    )

    add(reproduce).add_argument(
        "--out", type=Path, default=Path("reports"), metavar="DIR", help="default: reports"
    )
    add(notebooks).add_argument("folder", type=Path, metavar="DIR", help="where to put them")
    return parser


def init(options: argparse.Namespace) -> int:
    """Draft a study file from a response file, for you to check."""
    from scorelab import data

    print(data.draft(options.responses, options.out, encoding=options.encoding))
    return 0


def run(options: argparse.Namespace) -> int:
    """Run your study, or several in parallel."""
    from scorelab.run import batch

    return batch.run(options.studies, options.out)


def score(options: argparse.Namespace) -> int:
    """Score new candidates as a finished study prescribes."""
    from scorelab.data.intake import ALL_FORMS
    from scorelab.run import scores

    scores.check_destination(options.out)
    table, log = scores.score_file(
        options.results,
        options.responses,
        options.subscores,
        study=options.study,
        sheet=options.sheet,
        encoding=options.encoding,
    )
    scores.write(table, options.out)
    for form, step, unit, count in log.itertuples(index=False):
        place = "" if form in ("", ALL_FORMS) else f"Form {form}: "
        print(f"{place}{step} ({unit}: {count:,})")
    print(f"Wrote {options.out}, with a row for each of {len(table):,} people.")
    return 0


def reproduce(options: argparse.Namespace) -> int:
    """Run every study and lesson that comes with scorelab."""
    from scorelab.run import batch

    return batch.reproduce(options.out)


def notebooks(options: argparse.Namespace) -> int:
    """Copy the notebooks out, ready to open in JupyterLab."""
    home = shipped("notebooks")
    sources = sorted([*home.glob("*.ipynb"), *home.glob("lessons/*.ipynb")])
    copies = {options.folder / source.relative_to(home): source for source in sources}
    try:
        edited = [
            f"{copy} differs from the notebook that would replace it. Move it, or name another DIR."
            for copy, source in copies.items()
            if copy.exists() and copy.read_bytes() != source.read_bytes()
        ]
        if edited:
            raise InputError(*edited)
        for copy, source in copies.items():
            if not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, copy)
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}. Name another DIR.") from None
    print(f"{len(copies)} notebooks are in {options.folder}. Open them with: jupyter lab")
    return 0
