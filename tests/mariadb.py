"""A real MariaDB server for the tests that need one. Import the `mariadb` fixture to use it."""

import getpass
import os
import shutil
import socket
import subprocess

import pytest

from tests.postgres import PASSWORD


@pytest.fixture(scope="session")
def mariadb(tmp_path_factory):
    """The URL of an empty database on loopback, for a user with every privilege. It lacks the `PASSWORD`."""
    program = shutil.which("mariadbd", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("MariaDB is not installed")
    folder = tmp_path_factory.mktemp("mariadb")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "setup.sql").write_text(
        f"CREATE DATABASE clinic;\nGRANT ALL ON *.* TO analyst@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n"
    )
    options = ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}"]
    options += ["--skip-name-resolve", "--innodb-log-file-size=4M"]
    subprocess.run(["mariadb-install-db", *options, "--skip-test-db"], check=True, capture_output=True)
    options += [
        "--bind-address=127.0.0.1",
        f"--port={port}",
        "--socket=socket",
        f"--init-file={folder}/setup.sql",
    ]
    with subprocess.Popen([program, *options], stderr=subprocess.PIPE, text=True) as server:
        try:
            assert any("ready for connections" in line for line in server.stderr), "MariaDB did not start"
            yield f"mysql+pymysql://analyst@127.0.0.1:{port}/clinic"
        finally:
            server.kill()
