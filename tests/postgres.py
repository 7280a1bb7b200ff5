"""A real PostgreSQL server for the tests that need one. Import the `postgres` fixture to use it."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

PASSWORD = "s3cret p@ss/word"


def installed():
    """The folder of PostgreSQL's programs, or None."""
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or filter(None, [shutil.which("initdb")])
    return next((Path(program).parent for program in found), None)


@pytest.fixture(scope="session")
def postgres():
    """The URL of an empty database on loopback. It lacks the password, which is `PASSWORD`."""
    if not installed():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    with server(installed()) as url:
        yield url


def new_database(url):
    """The URL of another empty database on that server."""
    import psycopg

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(url, password=PASSWORD, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{url.rpartition('/')[0]}/{name}"


@contextmanager
def server(programs):
    owner = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if owner:
            shutil.chown(folder, owner)

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=owner, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "analyst", "-A", "scram-sha-256", "--pwfile", "password", "-E", "UTF8", "-N")
        run("pg_ctl", "-w", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k ''", "start")
        try:
            yield f"postgresql://analyst@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")
