"""A PostgreSQL server on loopback, which lasts as long as the tests do."""

import atexit
import functools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from harness import builds

# Debian keeps the server's programs off PATH.
_DEBIAN_VERSIONS = Path("/usr/lib/postgresql")


@functools.cache
def start() -> None:
    """Starts it, and sets the PG variables by which every later child process finds it."""
    programs = _programs()
    # PostgreSQL refuses to run as root.
    owner = "nobody" if os.geteuid() == 0 else None
    data = Path(tempfile.mkdtemp(prefix="postgres-"))
    atexit.register(shutil.rmtree, data)
    if owner:
        shutil.chown(data, owner)

    def run(program: str, *arguments: str) -> None:
        command = [programs / program, "--pgdata", data, *arguments]
        subprocess.run(command, user=owner, cwd=data, check=True, stdout=subprocess.DEVNULL)

    run("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-sync")
    # It is chosen last, because the clusters of running explorations take free ports all the time.
    port = _free_port()
    with (data / "postgresql.conf").open("a") as settings:
        settings.write(
            f"listen_addresses = '127.0.0.1'\nport = {port}\nunix_socket_directories = ''\n"
            "max_connections = 500\nfsync = off\n"
        )
    run("pg_ctl", "start", "--wait", "--timeout=120", f"--log={data / 'server.log'}")
    atexit.register(run, "pg_ctl", "stop", "--mode=immediate")

    for inherited in [name for name in os.environ if name.startswith("PG")]:
        del os.environ[inherited]
    os.environ.update(PGHOST="127.0.0.1", PGPORT=str(port), PGUSER="postgres")
    os.environ["PATH"] = f"{programs}{os.pathsep}{os.environ['PATH']}"


def _programs() -> Path:
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    if not any(_DEBIAN_VERSIONS.glob("*/bin/initdb")):
        builds.install_package("postgresql")
    return max(_DEBIAN_VERSIONS.glob("*/bin/initdb")).parent


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
