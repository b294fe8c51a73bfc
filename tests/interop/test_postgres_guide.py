"""Follows docs/postgres.md: saves its files, makes its edits and runs its commands."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness import REPOSITORY, postgres
from harness.brokers import ktrial_binary

GUIDE = (REPOSITORY / "docs/postgres.md").read_text()
BLOCK = re.compile(r"(?:`(?P<file>[\w.-]+)`:\n\n)?```(?P<language>\w+)\n(?P<code>.*?)```", re.S)
WHOLE_EXPLORATION = "sh trial.sh"
LONGEST_COMMAND_S = 1800


class Reader:
    def __init__(self, folder):
        self.folder = folder
        programs = [Path(ktrial_binary()).parent, Path(sys.executable).parent, os.environ["PATH"]]
        self.environment = os.environ | {"PATH": os.pathsep.join(map(str, programs))}

    def edit(self, diff):
        old, new = re.fullmatch(r"-(.*)\n\+(.*)\n", diff).groups()
        (file,) = (file for file in self.folder.iterdir() if old in file.read_text())
        file.write_text(file.read_text().replace(old, new))

    def run(self, command, shown):
        """Returns the exit status, having checked that the guide's output is in the real one."""
        if exported := re.fullmatch(r"export (\w+)=(\w+)", command):
            self.environment[exported[1]] = exported[2]
            return 0
        done = subprocess.run(
            ["sh", "-c", command],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=LONGEST_COMMAND_S,
        )
        print(done.stdout)
        for line in shown:
            assert line in done.stdout
        return done.returncode


@pytest.mark.parametrize(
    "whole",
    [pytest.param(False, id="to the replay"), pytest.param(True, id="all", marks=pytest.mark.full)],
)
def test_the_guide_leads_from_a_duplicate_to_held(tmp_path, whole):
    postgres.start()
    reader, statuses = Reader(tmp_path), []

    for block in BLOCK.finditer(GUIDE):
        if block["language"] == "diff":
            reader.edit(block["code"])
        elif block["language"] == "console":
            for step in re.split(r"^\$ ", block["code"], flags=re.M)[1:]:
                command, *shown = step.splitlines()
                if whole or command != WHOLE_EXPLORATION:
                    statuses.append(reader.run(command, shown))
        else:
            (tmp_path / block["file"]).write_text(block["code"])

    assert statuses == [0, 0, 1, 0, 0] + [0] * whole
