"""The command line: the only code that prints or exits. Each command imports what it needs when it runs."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from thinned.cli import demo, evaluate, export, fit, paper, predict
from thinned.cli.console import complain, discard

_COMMANDS: dict[str, Any] = {
    "demo": demo,
    "fit": fit,
    "predict": predict,
    "evaluate": evaluate,
    "export": export,
    "paper": paper,
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        complain("error", f"{message} (see {self.prog} --help)")
        sys.exit(2)


class _Version(argparse.Action):
    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        import thinned

        print(f"thinned {thinned.__version__}")
        sys.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="thinned", description="Neural networks that don't overfit.", allow_abbrev=False)
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    options = build_parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.simplefilter("ignore", DeprecationWarning)
            warnings.showwarning = lambda message, *_, **__: complain("warning", str(message))
            options.run(options)
    except KeyboardInterrupt:
        complain("stopped", "interrupted")
        sys.exit(130)
    except BrokenPipeError:  # as in `thinned predict ... | head`
        discard(sys.stdout)
        sys.exit(141)
    except (ImportError, MemoryError, OSError, ValueError) as error:
        is_system = isinstance(error, OSError) and error.filename
        complain("error", f"{error.filename}: {error.strerror}" if is_system else str(error))  # type: ignore[union-attr]
        sys.exit(1)
