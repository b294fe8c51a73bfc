"""Runs the example for rust-rdkafka. `bindings/test` runs those of the other languages."""

import shutil
import subprocess

import pytest

from harness import REPOSITORY

pytestmark = pytest.mark.full

LONGEST_BUILD_S = 1800


def test_the_rust_rdkafka_example(tmp_path):
    # A copy keeps what the build leaves behind out of the checkout.
    folder = shutil.copytree(REPOSITORY / "examples/rust-rdkafka", tmp_path / "rust-rdkafka")
    manifest = folder / "Cargo.toml"
    manifest.write_text(manifest.read_text().replace("../../", f"{REPOSITORY}/"))

    done = subprocess.run(["cargo", "test"], cwd=folder, timeout=LONGEST_BUILD_S)

    assert done.returncode == 0
