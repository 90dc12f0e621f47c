"""The entry point: it runs one command and turns errors into one line and an exit status."""

import io
import logging
import os
import sys
import time
import traceback
import warnings
from collections.abc import Sequence

from flawspot.cli.parser import build_parser
from flawspot.cli.terminal import MessageHandler, tell
from flawspot.errors import FlawspotError

_ERROR, _INTERRUPTED = 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    started = time.monotonic()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows code page lacks most letters
        sys.stdout.reconfigure(errors="backslashreplace")
    # Pillow warns from 89 megapixels, which is an ordinary size for a line-scan camera.
    warnings.filterwarnings("ignore", "Image size .* exceeds limit")
    log, handler = logging.getLogger("flawspot"), MessageHandler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        options = vars(build_parser().parse_args(arguments))
        from flawspot.cli.commands import COMMANDS

        if (name := options.pop("command")) in ("train", "compress"):
            options["started"] = started
        return COMMANDS[name](**options)
    except FlawspotError as error:
        tell(f"flawspot: {error}")
    except BrokenPipeError:  # the reader has gone; Python would complain again as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        tell(f"flawspot: {error}")
    except MemoryError:
        tell("flawspot: this machine has too little free memory for that")
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception:  # a bug. Left to Python it would exit with 1, which means NG
        traceback.print_exc()
    finally:
        log.removeHandler(handler)
    return _ERROR
