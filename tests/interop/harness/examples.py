"""The workers in examples/workers, by names such as `python/exactly_once`."""

import atexit
import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from shutil import rmtree

from harness import REPOSITORY, builds
from harness.brokers import serve_ktrial
from harness.catalog import JAVA
from harness.process import Process
from harness.workers import Program

WORKERS = REPOSITORY / "examples/workers"


def example(name: str) -> Program:
    return lambda: _command(name)


def edited(name: str, old: str, new: str) -> Program:
    """A Python example with one change."""
    source = (WORKERS / f"{name}.py").read_text()
    if old not in source:
        raise ValueError(f"{name} has no {old!r}")
    return lambda: [sys.executable, "-c", source.replace(old, new)]


@functools.cache
def _command(worker: str) -> builds.Command:
    language, name = worker.split("/")
    if language == "python":
        return [sys.executable, WORKERS / f"{worker}.py"]
    if language == "rust":
        return [builds.rust(name)]
    folder = Path(tempfile.mkdtemp())
    atexit.register(rmtree, folder)
    return _java_command(name, folder)


def _java_command(name: str, folder: Path) -> builds.Command:
    *java, class_path, _ = JAVA.command()
    libraries, sources = class_path.partition(os.pathsep)[2], WORKERS / "java"
    compiler = ["javac", "-proc:none", "-cp", libraries, "-sourcepath", sources, "-d", "classes"]
    subprocess.run([*compiler, sources / f"{name}.java"], cwd=folder, check=True)
    subprocess.run(["jar", "cf", "worker.jar", "-C", "classes", "."], cwd=folder, check=True)
    program = ["-cp", f"{libraries}{os.pathsep}{folder}/worker.jar", name]
    # An archive of the classes that it loads halves the cost of each of its hundreds of starts.
    archive = f"{folder}/classes.jsa"
    with serve_ktrial("--topic", "orders", "--topic", "invoices") as server:
        server.control("/topics/orders/records", {"records": [{"key": "b"}]})
        address = f"KAFKA_BOOTSTRAP_SERVERS={server.bootstrap}"
        with Process("env", address, *java, f"-XX:ArchiveClassesAtExit={archive}", *program) as jvm:
            server.control(
                "/wait", {"until": "records_committed", "topic": "invoices", "records": 1}
            )
            jvm.terminate()
    return [*java, f"-XX:SharedArchiveFile={archive}", *program]
