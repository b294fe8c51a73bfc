"""The command loop of the Python drivers. harness/driver.py defines the commands."""

import sys
import traceback
from collections.abc import Callable

BATCH_SIZE = 5


def serve(execute: Callable[..., list | None], name_of: Callable[[Exception], str]) -> None:
    for line in sys.stdin:
        try:
            print("ok", *execute(*line.split()) or [], flush=True)
        except Exception as error:
            traceback.print_exc()
            print("error", name_of(error), flush=True)


def record_word(offset: int, key: bytes, value: bytes) -> str:
    return f"{offset}:{key.decode()}:{value.decode()}"
