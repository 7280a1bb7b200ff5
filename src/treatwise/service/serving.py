"""Starting the service."""

import logging
import socket
import ssl
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import uvicorn

from treatwise.errors import TreatwiseError
from treatwise.records.formats.database import shown
from treatwise.service.app import create_app
from treatwise.service.settings import ServiceSettings, load_settings

_SECONDS_TO_FINISH = 10


def serve(
    model: Path | str,
    study: Path | str,
    port: int = 8000,
    *,
    host: str = "127.0.0.1",
    config: Path | None = None,
    database: str | None = None,
) -> None:
    """Answer until interrupted. The address to open goes to standard output, and the log to standard error.

    Port 0 is any free port. The database is by default a SQLite file beside the model.
    """
    database = database or f"{model}.service.sqlite"
    server, listener, address = prepare(Path(model), Path(study), database, load_settings(config), host, port)
    log = logging.getLogger("treatwise.service")
    log.handlers, log.propagate = [logging.StreamHandler(sys.stderr)], False
    log.setLevel(logging.INFO)
    log.info(
        "Entries and responses are kept in %s. Press Ctrl-C to stop.",
        shown(database) if "://" in database else database,
    )
    threading.Thread(target=_announce, args=(server, address), daemon=True).start()
    with listener, suppress(KeyboardInterrupt):
        server.run([listener])


def _announce(server: uvicorn.Server, address: str) -> None:
    while not server.started:
        time.sleep(0.01)
    print(f"Open {address}", flush=True)


def prepare(
    model: Path, study: Path, database: str, settings: ServiceSettings, host: str, port: int
) -> tuple[uvicorn.Server, socket.socket, str]:
    """A server, the socket to run it on, and the address to open, with the generated token if there is one."""
    settings.check_exposure(host)
    listener, tls = _listen(host, port), settings.tls
    local = f"http{'s' * bool(tls)}://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    try:
        app = create_app(model, study, database, settings, local)
        # Uvicorn's own access log would hold queries; and forwarded headers would hide who is really calling.
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
            ssl_certfile=tls.certificate if tls else None,
            ssl_keyfile=tls.key if tls else None,
        )
        config.load()
    except (TreatwiseError, ssl.SSLError) as error:
        listener.close()
        if isinstance(error, TreatwiseError):
            raise
        raise TreatwiseError(
            "The [tls] files are not a certificate and its key.", "Give them in PEM."
        ) from None
    identities = app.state.service.identities
    path = f"/sign-in?token={quote(identities.token)}" if identities.token else "/"
    return uvicorn.Server(config), listener, identities.url + path


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        problem = f"Port {port} of {host} cannot be listened on ({str(error.strerror).partition(' (')[0]})."
        raise TreatwiseError(problem, "Choose another with --port or --host.") from None
    # Connections inherit this. Without it, a response's second packet waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
