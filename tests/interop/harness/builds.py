"""Installs and builds client programs on first use. Each function says how to run one."""

import functools
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from harness import REPOSITORY, SUITE
from harness.process import Argument

SOURCES = SUITE / "clients"

Command = list[Argument]


def rust(name: str) -> Path:
    """The path of a debug build of one of the workspace's programs or examples."""
    return next(path for path in _rust_programs() if path.name == name)


@functools.cache
def _rust_programs() -> list[Path]:
    # With these flags it shares its dependencies with `cargo test --workspace`.
    build = ["cargo", "build", "--workspace", "--bins", "--examples"]
    messages = subprocess.check_output(
        [*build, "--message-format=json-render-diagnostics"], cwd=REPOSITORY
    )
    paths = (json.loads(message).get("executable") for message in messages.splitlines())
    return [Path(path) for path in paths if path]


def python(script: str) -> Command:
    return [sys.executable, SOURCES / "python" / script]


def java(main_class: str, *versions: str) -> Command:
    """The class's dependencies are the Maven profile of its name; `versions` set its properties."""

    def build(directory: Path) -> None:
        properties = [f"-D{version}" for version in versions]
        goal = "dependency:copy-dependencies"
        _run(directory, "mvn", "--batch-mode", "--quiet", f"-P{main_class}", *properties, goal)
        _run(directory, "javac", "-proc:none", "-cp", "target/dependency/*", f"{main_class}.java")

    built = _cached("java", build, main_class, *versions, only=["pom.xml", f"{main_class}.java"])
    return [
        "java",
        "-XX:+UseSerialGC",
        "-XX:TieredStopAtLevel=1",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        f"--class-path={built}{os.pathsep}{built}/target/dependency/*",
        main_class,
    ]


def go(driver: str) -> Command:
    built = _cached("go", lambda directory: _run(directory, "go", "build", "-o", "driver"))
    return [built / "driver", driver]


def node(script: str) -> Command:
    built = _cached("node", lambda directory: _run(directory, "npm", "ci", "--no-audit"))
    return ["node", built / script]


def kcat() -> Command:
    return [system_program("kcat")]


@functools.cache
def system_program(name: str) -> str:
    """The path of a program whose Debian package has the same name."""
    if not shutil.which(name):
        if not shutil.which("apt-get") or os.geteuid() != 0:
            raise FileNotFoundError(f"{name} is not on PATH; install your system's {name} package")
        _run(SUITE, "apt-get", "update", "-qq")
        _run(SUITE, "apt-get", "install", "-qq", "--no-install-recommends", name)
    return shutil.which(name)


def _cached(
    language: str, build: Callable[[Path], None], *variant: str, only: list[str] | None = None
) -> Path:
    """Builds a copy of a language's sources, unless the cache has that very build."""
    names = only or sorted(path.name for path in (SOURCES / language).iterdir() if path.is_file())
    sources = {name: (SOURCES / language / name).read_bytes() for name in names}
    digest = hashlib.sha256(repr((sources, variant)).encode()).hexdigest()[:12]
    built = Path(os.environ["KTRIAL_CACHE"]) / f"{language}-{digest}"
    if not built.exists():
        with tempfile.TemporaryDirectory(dir=built.parent) as temporary:
            staging = Path(temporary) / "build"
            staging.mkdir()
            for name, content in sources.items():
                (staging / name).write_bytes(content)
            build(staging)
            # Another run may have finished the same build meanwhile.
            if not built.exists():
                staging.rename(built)
    return built


def _run(directory: Path, *command: str) -> None:
    subprocess.run(command, cwd=directory, check=True)
