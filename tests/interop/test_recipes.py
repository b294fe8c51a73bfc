"""Runs each recipe in docs/recipes.md as it is printed."""

import os
import re
import subprocess
import sys

import pytest

from harness import DEADLINE_S, REPOSITORY

INTRODUCTION, *SECTIONS = (REPOSITORY / "docs/recipes.md").read_text().split("\n## ")


def code_in(text):
    (code,) = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    return code


@pytest.mark.parametrize("section", SECTIONS, ids=lambda section: section.partition("\n")[0])
def test_recipe(ktrial, section):
    server = ktrial(*re.search(r"ktrial serve (.*)", INTRODUCTION)[1].split())
    addresses = {
        "KAFKA_BOOTSTRAP_SERVERS": server.bootstrap,
        "KTRIAL_CONTROL_URL": server.control_url,
    }

    done = subprocess.run(
        [sys.executable, "-c", code_in(INTRODUCTION) + code_in(section)],
        env=os.environ | addresses,
        timeout=DEADLINE_S,
    )

    assert done.returncode == 0
