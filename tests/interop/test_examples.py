"""Runs the example test of each ecosystem, as its first line says to."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import REPOSITORY
from harness.brokers import ktrial_binary

pytestmark = pytest.mark.full

LONGEST_BUILD_S = 1800


@pytest.mark.parametrize(
    "source",
    [
        "go/checkout_test.go",
        "junit/src/test/java/CheckoutTest.java",
        "node/checkout.test.js",
        "rust-rdkafka/tests/checkout.rs",
    ],
)
def test_example(source, tmp_path):
    example = source.partition("/")[0]
    # A copy keeps what the build leaves behind out of the checkout.
    folder = shutil.copytree(REPOSITORY / "examples" / example, tmp_path / "examples" / example)
    for manifest in folder.glob("Cargo.toml"):
        manifest.write_text(manifest.read_text().replace("../../", f"{REPOSITORY}/"))
    first_line = (REPOSITORY / "examples" / source).read_text().partition("\n")[0]
    path = {"PATH": f"{Path(ktrial_binary()).parent}{os.pathsep}{os.environ['PATH']}"}

    command = first_line.partition("Run with: ")[2]
    done = subprocess.run(
        command, shell=True, cwd=folder, env=os.environ | path, timeout=LONGEST_BUILD_S
    )

    assert command
    assert done.returncode == 0
