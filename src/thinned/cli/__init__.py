"""The command line: the only code that prints or exits. A command's module is imported only when it runs."""

import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from thinned.cli.console import complain, discard
from thinned.cli.options import build_parser


def main(arguments: Sequence[str] | None = None) -> None:
    options = build_parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.simplefilter("ignore", DeprecationWarning)
            warnings.showwarning = lambda message, *_, **__: complain("warning", str(message))
            import_module(f"thinned.cli.{options.command}").run(options)
    except KeyboardInterrupt:
        complain("stopped", "interrupted")
        sys.exit(130)
    except BrokenPipeError:  # as in `thinned predict ... | head`
        discard(sys.stdout)
        sys.exit(141)
    except (ImportError, MemoryError, OSError, ValueError) as error:
        complain(
            "error",
            f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error),
        )
        sys.exit(1)
