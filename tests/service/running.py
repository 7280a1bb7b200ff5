"""The service, and stand-ins for the servers that it calls, on loopback."""

import json
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import jwt
import sqlalchemy as sql
from cryptography.hazmat.primitives.asymmetric import ec

import treatwise
from treatwise.findings import Finding
from treatwise.model.card import Verdict
from treatwise.model.fitting import fit_model
from treatwise.service.serving import prepare
from treatwise.service.settings import ServiceSettings
from treatwise.service.store import Store
from treatwise.service.tables import ENTRIES, FORECASTS, RESPONSES, SHOWN, WATCHED
from treatwise.service.visits.journal import standing_in
from treatwise.service.worklist import Worklist


@dataclass(frozen=True)
class Fitted:
    """A model's file, and the study to serve with it."""

    model: Path
    study: Path

    @classmethod
    def of(cls, folder, study, served=None):
        loaded = treatwise.load_study(study)
        fit_model(loaded, treatwise.read_records(loaded)).save(folder / "fitted.model")
        return cls(folder / "fitted.model", served or study)

    def judged(self, folder, verdict, stale=False, fragile=False):
        model = treatwise.load_model(self.model)
        doubts = (Finding("fragile_to_confounding", "A weak confounder would do."),) * fragile
        card = replace(
            model.card, verdict=Verdict(verdict, "As the test says.", stale=stale), findings=doubts
        )
        replace(model, card=card).save(folder / "judged.model")
        return replace(self, model=folder / "judged.model")


class Client(httpx.Client):
    """A caller who holds the generated token, if there is one."""

    def __init__(self, address, **options):
        self.address = address
        self.origin, _, token = address.removesuffix("/").partition("/sign-in?token=")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        super().__init__(base_url=self.origin, headers=headers, timeout=30, trust_env=False, **options)

    def send_json(self, path, status=200, **body):
        response = self.post(f"/api/{path}", json=body)
        assert response.status_code == status, response.text
        return response.json()

    def advice(self, patient, **question):
        return self.send_json("recommendations", patient=patient, **question)

    def entries(self):
        """Those that stand, and add rows to a record."""
        return [entry for entry in standing_in(self.service.store.journals()) if entry.rows]

    def monitoring(self):
        return self.get("/api/monitoring").json()

    def emptied(self):
        """The service as if its database were new, which is quicker than starting another."""
        watcher, served = self.service.watcher, self.service.watcher.served
        with self.service.store._writing() as connection:
            for table in (ENTRIES, RESPONSES, SHOWN, FORECASTS, WATCHED):
                connection.execute(table.delete())
        watcher.served = replace(served, worklist=Worklist(served.model, served.records))
        return self

    def rows(self, table):
        return self.service.store.select(sql.select(table))


@contextmanager
def running(fitted, folder, settings=None, database=None, port=0, **options):
    """A client of the service in a thread. `client.service` is its inside, and `client.local` its socket."""
    database, settings = (
        database or str(folder / "service.sqlite"),
        ServiceSettings.model_validate(settings or {}),
    )
    server, listener, address = prepare(fitted.model, fitted.study, database, settings, "127.0.0.1", port)
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    try:
        wait_for(lambda: server.started)
        with Client(address, **options) as client:
            client.service, client.database = server.config.app.state.service, database
            client.local = f"http://127.0.0.1:{listener.getsockname()[1]}"
            yield client
    finally:
        server.should_exit = True
        thread.join()


@contextmanager
def process(fitted, *options):
    """`treatwise serve` as a user starts it. `client.process` is the process."""
    command = [
        sys.executable,
        "-m",
        "treatwise",
        "serve",
        fitted.model,
        fitted.study,
        "--port",
        "0",
        *options,
    ]
    with subprocess.Popen(command, text=True, stdout=subprocess.PIPE) as started:
        try:
            with Client(started.stdout.readline().split()[1]) as client:
                client.process = started
                yield client
        finally:
            started.kill()


def stored(database, fitted, table):
    with closing(Store(database, treatwise.load_study(fitted.study).name, create=False)) as store:
        return store.select(sql.select(table))


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it did not happen within a minute"
        time.sleep(0.01)


@contextmanager
def stand_in(answer):
    """A server whose `answer(request)` gives JSON, a place to redirect to, or None. It lists its `requests`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            server.requests.append(self)
            found = answer(self)
            with suppress(ConnectionError):  # the caller may have given up waiting
                self.reply(found)

        def reply(self, found):
            self.send_response(404 if found is None else 302 if isinstance(found, str) else 200)
            if isinstance(found, str):
                self.send_header("Location", found)
            self.end_headers()
            self.wfile.write(json.dumps(found).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield server
        finally:
            server.shutdown()


PROXY_SECRET = "a secret that only the proxy knows"
BEHIND_A_PROXY = {"proxy": {"addresses": ["127.0.0.1"], "user_header": "X-User", "groups_header": "X-Groups"}}


def as_user(name, groups=""):
    """The headers that the proxy adds."""
    return {"X-User": name, "X-Groups": groups, "X-Treatwise-Proxy-Secret": PROXY_SECRET}


class Signer:
    """Whoever signs tokens with ES384. A claim that is given as None is left out."""

    def __init__(self, name="key-1"):
        self.key, self.name = ec.generate_private_key(ec.SECP384R1()), name
        public = jwt.algorithms.ECAlgorithm.to_jwk(self.key.public_key(), as_dict=True)
        self.key_set = {"keys": [{**public, "kid": name, "use": "sig", "alg": "ES384"}]}

    def sign(self, **claims):
        claims = {"iat": int(time.time()), "exp": int(time.time()) + 300, **claims}
        given = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(given, self.key, "ES384", {"kid": self.name, "typ": "JWT"})
