"""Installs one release of a client in the cache, and says how to run a worker on it."""

import os
import sys
from pathlib import Path

from harness.builds import Command, cached, files_in, java_command, run

HERE = Path(__file__).parent


def confluent_kafka(version: str, script: str, *options: str) -> Command:
    source = HERE / "python" / script
    return [*_python(_python_3_8(), f"confluent-kafka=={version}", source), *options]


def python_package(requirement: str, source: Path, *options: str) -> Command:
    return [*_python(Path(sys.executable), requirement, source), *options]


def _python(python: Path, requirement: str, source: Path) -> Command:
    def install(directory: Path) -> None:
        pip = [str(python), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        run(directory, *pip, "--root-user-action=ignore", "--target=.", requirement)

    return [python, cached("python", files_in(source.parent), install, requirement) / source.name]


def _python_3_8() -> Path:
    """The newest Python for which every one of the old releases has a wheel."""
    prefix = Path(os.environ["KTRIAL_CACHE"]) / "cpython-3.8"
    if not (prefix / "bin" / "pip").exists():
        create = ["micromamba", "create", "--quiet", "--yes", f"--prefix={prefix}"]
        run(HERE, *create, "--override-channels", "--channel=conda-forge", "python=3.8", "pip")
    return prefix / "bin" / "python"


def kafkajs(version: str, script: str, *options: str) -> Command:
    def install(directory: Path) -> None:
        run(directory, "npm", "install", "--silent", "--prefix=.", f"kafkajs@{version}")

    return ["node", cached("node", files_in(HERE / "node"), install, version) / script, *options]


def franz_go(version: str, worker: str) -> Command:
    def build(directory: Path) -> None:
        # A new module gets the dependencies that the release was made with.
        run(directory, "go", "mod", "init", "worker")
        run(directory, "go", "get", f"github.com/twmb/franz-go/pkg/kgo@v{version}")
        run(directory, "go", "build", "-o", "worker")

    return [cached("go", sorted(HERE.glob("go/*.go")), build, version) / "worker", worker]


def kafka_clients(version: str, main_class: str) -> Command:
    return _java(main_class, "-Pkafka-clients", f"-Dkafka.version={version}")


def spring(boot: str, spring_kafka: str, main_class: str, *options: str) -> Command:
    versions = f"-Dboot.version={boot}", f"-Dspring-kafka.version={spring_kafka}"
    return [*_java(main_class, "-Pspring", *versions), *options]


def spring_4(boot: str, main_class: str, *options: str) -> Command:
    return [*_java(main_class, "-Pspring-4", f"-Dboot.version={boot}"), *options]


def flink(version: str, connector: str) -> Command:
    versions = f"-Dflink.version={version}", f"-Dconnector.version={connector}"
    return _java("FlinkCopy", "-Pflink", *versions)


def flume(version: str) -> Command:
    return _java("FlumeCopy", "-Pflume", f"-Dflume.version={version}")


def _java(main_class: str, *maven_options: str) -> Command:
    source = HERE / "java" / f"{main_class}.java"

    def build(directory: Path) -> None:
        goal = "dependency:copy-dependencies"
        run(directory, "mvn", "--batch-mode", "--quiet", *maven_options, goal)
        javac = ["javac", "-J-XX:TieredStopAtLevel=1", "-proc:none", "-parameters"]
        run(directory, *javac, "-cp", "target/dependency/*", source.name)

    built = cached("java", [HERE / "java" / "pom.xml", source], build, *maven_options)
    return java_command(built, main_class)
