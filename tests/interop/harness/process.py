"""Child processes. Their standard error is inherited, so pytest shows it when a test fails."""

import json
import os
import queue
import shlex
import subprocess
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Self

from harness import DEADLINE_S

Argument = str | os.PathLike[str]


def output_of(*command: Argument, stdin: str = "") -> str:
    """Runs a command that must succeed."""
    done = subprocess.run(
        command, input=stdin, stdout=subprocess.PIPE, text=True, timeout=DEADLINE_S
    )
    assert done.returncode == 0, f"{_show(command)} exited with {done.returncode}:\n{done.stdout}"
    return done.stdout


class Process:
    """A running program that the test talks to in lines."""

    def __init__(self, *command: Argument) -> None:
        self._name = _show(command)
        self._child = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self._lines: queue.Queue[str | None] = queue.Queue()
        threading.Thread(target=self._collect_lines, daemon=True).start()

    def read_line(self, timeout_s: float = DEADLINE_S) -> str:
        try:
            line = self._lines.get(timeout=timeout_s)
        except queue.Empty:
            raise TimeoutError(f"{self._name} printed nothing for {timeout_s} s") from None
        if line is None:
            raise EOFError(f"{self._name} exited with {self._child.wait(DEADLINE_S)}")
        return line

    def write_line(self, line: str) -> None:
        print(line, file=self._child.stdin, flush=True)

    def kill(self) -> None:
        """Sends SIGKILL, which leaves the program no chance to abort or leave its group."""
        self._child.kill()
        self._child.wait()

    def terminate(self) -> None:
        """Sends SIGTERM and waits for the program to clean up."""
        self._child.terminate()
        self._child.wait(DEADLINE_S)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._child.stdin.close()

    def _collect_lines(self) -> None:
        with self._child.stdout as output:
            for line in self._split(output):
                self._lines.put(line)
        self._lines.put(None)

    def _split(self, output: IO[str]) -> Iterator[str]:
        return (line.rstrip("\n") for line in output)


class JsonProcess(Process):
    """A program that prints JSON objects with nothing between them. Each counts as a line."""

    def _split(self, output: IO[str]) -> Iterator[str]:
        text = ""
        while character := output.read(1):
            text += character
            if character == "}":
                with suppress(json.JSONDecodeError):
                    json.loads(text)
                    yield text
                    text = ""


def _show(command: tuple[Argument, ...]) -> str:
    return shlex.join(map(str, command))
