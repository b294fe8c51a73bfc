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
WORKERS = SUITE / "workers"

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


def python(script: str, root: Path = SOURCES) -> Command:
    return [sys.executable, root / "python" / script]


def java(main_class: str, *versions: str) -> Command:
    """The class's dependencies are the Maven profile of its name; `versions` set its properties."""
    return _java(main_class, [SOURCES / "java" / f"{main_class}.java"], main_class, *versions)


def java_worker(main_class: str, *versions: str) -> Command:
    """The workers share one build, with the profile that has Kafka Streams."""
    return _java(main_class, files_in(WORKERS / "java"), "WordCount", *versions)


def spring_worker(main_class: str, *versions: str) -> Command:
    return _java(main_class, files_in(WORKERS / "spring"), "SpringBoot", *versions)


def _java(main_class: str, sources: list[Path], profile: str, *versions: str) -> Command:
    def build(directory: Path) -> None:
        properties = [f"-D{version}" for version in versions]
        goal = "dependency:copy-dependencies"
        run(directory, "mvn", "--batch-mode", "--quiet", f"-P{profile}", *properties, goal)
        names = [source.name for source in sources]
        run(directory, "javac", "-proc:none", "-cp", "target/dependency/*", *names)

    built = cached("java", [SOURCES / "java" / "pom.xml", *sources], build, profile, *versions)
    return java_command(built, main_class)


def java_command(built: Path, main_class: str) -> Command:
    class_path = [built, *files_in(built / "target" / "dependency")]
    return [
        "java",
        "-XX:+UseSerialGC",
        "-XX:TieredStopAtLevel=1",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        f"--class-path={os.pathsep.join(map(str, class_path))}",
        main_class,
    ]


def go(program: str, root: Path = SOURCES) -> Command:
    def build(directory: Path) -> None:
        run(directory, "go", "build", "-o", "driver")

    return [cached("go", files_in(root / "go"), build) / "driver", program]


def node(script: str, root: Path = SOURCES) -> Command:
    sources = [*sorted((SOURCES / "node").glob("package*.json")), root / "node" / script]
    built = cached("node", sources, lambda directory: run(directory, "npm", "ci", "--no-audit"))
    return ["node", built / script]


def kcat() -> Command:
    return [system_program("kcat")]


@functools.cache
def system_program(name: str) -> str:
    """The path of a program whose Debian package has the same name."""
    if not shutil.which(name):
        install_package(name)
    return shutil.which(name)


def install_package(name: str) -> None:
    if not shutil.which("apt-get") or os.geteuid() != 0:
        raise FileNotFoundError(f"{name} is not on PATH; install your system's {name} package")
    run(SUITE, "apt-get", "update", "-qq")
    run(SUITE, "apt-get", "install", "-qq", "--no-install-recommends", name)


def files_in(directory: Path) -> list[Path]:
    return sorted(path for path in directory.iterdir() if path.is_file())


def cached(language: str, files: list[Path], build: Callable[[Path], None], *variant: str) -> Path:
    """Builds a copy of the files, unless the cache has that very build."""
    sources = {file.name: file.read_bytes() for file in files}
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


def run(directory: Path, *command: str) -> None:
    subprocess.run(command, cwd=directory, check=True, stdout=sys.__stderr__)
