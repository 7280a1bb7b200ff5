import base64
import hashlib
import threading
import time
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
import pytest

from tests.service.running import PROXY_SECRET, Signer, running, stand_in
from treatwise.errors import TreatwiseError
from treatwise.service.tables import SHOWN


class Provider:
    """An OpenID Connect provider that signs `user` in without asking."""

    def __init__(self):
        self.signer, self.user, self.changed, self.info, self.described = Signer(), "ann", {}, {}, {}
        self.failing, self.hangs, self.released = None, False, threading.Event()

    def __call__(self, request):
        address = urlsplit(request.path)
        if address.path == self.failing:
            self.released.wait(30 * self.hangs)
            return None
        if address.path == "/userinfo_endpoint":
            return self.info if request.headers["Authorization"] == "Bearer granted" else None
        if address.path == "/.well-known/openid-configuration":
            names = ("authorization_endpoint", "token_endpoint", "jwks_uri", "userinfo_endpoint")
            return {"issuer": self.url, **{name: f"{self.url}/{name}" for name in names}, **self.described}
        if address.path == "/authorization_endpoint":
            self.asked = dict(parse_qsl(address.query))
            return (
                f"{self.asked['redirect_uri']}?{urlencode({'code': 'granted', 'state': self.asked['state']})}"
            )
        if address.path == "/token_endpoint":
            form = dict(parse_qsl(request.body))
            self.redeemed = form, request.headers["Authorization"]
            proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(
                b"="
            )
            if (form["code"], proof.decode()) != ("granted", self.asked["code_challenge"]):
                return None
            token = self.token(**{"aud": "page", "nonce": self.asked["nonce"], **self.changed})
            return {"id_token": token, "access_token": "granted"}
        return self.signer.key_set

    def token(self, **claims):
        return self.signer.sign(**{"iss": self.url, "aud": "treatwise", "sub": self.user, **claims})


@pytest.fixture
def provider():
    provider = Provider()
    with stand_in(provider) as server:
        provider.url = server.url
        yield provider
        provider.released.set()


@pytest.fixture
def client(clinic, tmp_path, provider):
    oidc = {"issuer": provider.url, "audience": "treatwise", "client_id": "page", "users": ["ann"]}
    with running(clinic, tmp_path, {"oidc": oidc}, follow_redirects=True) as client:
        yield client


def ask(client, token):
    return client.post(
        "/api/recommendations", json={"patient": "N00001"}, headers={"Authorization": f"Bearer {token}"}
    ).status_code


def test_an_issuers_token_names_the_user(client, provider):
    assert client.service.identities.token is None
    assert ask(client, provider.token()) == 200
    assert [row.caller for row in client.rows(SHOWN)] == ["ann"]
    for claims in (
        {"aud": "page"},
        {"iss": "other"},
        {"exp": int(time.time()) - 60},
        {"exp": None},
        {"sub": "bob"},
    ):
        assert ask(client, provider.token(**claims)) == 401
    assert ask(client, Signer().sign(iss=provider.url, aud="treatwise", sub="ann")) == 401


def test_a_rotated_key_is_fetched(client, provider, monkeypatch):
    old = provider.token()
    assert ask(client, old) == 200
    provider.signer = Signer("key-2")
    assert ask(client, provider.token()) == 401
    monkeypatch.setattr("treatwise.service.access.keys._SECONDS_BETWEEN_FETCHES", 0)
    assert (ask(client, provider.token()), ask(client, old)) == (200, 401)


def test_a_browser_signs_in_by_the_code_flow(client, provider):
    assert "/sign-in?then=%2Fpatient%3Fid%3DN00002" in client.get("/patient?id=N00002").text
    assert client.get("/signed-in?code=granted&state=guessed").status_code == 401
    for provider.changed in (
        {"nonce": "of another attempt"},
        {"sub": "bob"},
        {"aud": "treatwise"},
        {"aud": ["page", "untrusted"]},
        {"aud": ["page", "untrusted"], "azp": "page"},
        {"azp": "untrusted"},
    ):
        assert client.get("/sign-in").status_code == 401
    provider.changed = {}
    assert "Patient N00002" in client.get("/sign-in", params={"then": "/patient?id=N00002"}).text
    assert [row.caller for row in client.rows(SHOWN)] == ["ann"]


@pytest.mark.parametrize("hangs", [False, True])
def test_an_issuer_that_fails_or_hangs_is_said_to(client, provider, monkeypatch, hangs):
    monkeypatch.setattr("treatwise.service.access.oidc.SECONDS_TO_ANSWER", 0.5 if hangs else 10)
    monkeypatch.setattr("treatwise.service.access.keys._SECONDS_BETWEEN_FETCHES", 0)
    provider.hangs = hangs
    for provider.failing in ("/.well-known/openid-configuration", "/token_endpoint", "/jwks_uri"):
        page = client.get("/sign-in")
        assert (
            page.status_code == 502 and "identity provider failed" in page.text and "listed" not in page.text
        )
    assert ask(client, provider.token()) == 502
    provider.failing, provider.user = None, "bob"
    monkeypatch.setattr("treatwise.service.access.oidc.SECONDS_TO_ANSWER", 10)
    assert "not a listed user" in client.get("/sign-in").text


def test_a_claim_may_come_from_user_info_if_that_is_of_the_same_subject(clinic, tmp_path, provider):
    oidc = {"issuer": provider.url, "audience": "treatwise", "client_id": "page", "user_claim": "email"}
    with running(clinic, tmp_path, {"oidc": oidc}, follow_redirects=True) as client:
        own = {"sub": "ann", "email": "ann@hospital.example"}
        for provider.info in (own | {"sub": "bob"}, own | {"email_verified": False}, {"sub": "ann"}):
            assert client.get("/sign-in").status_code == 401
        provider.info = own
        assert "ann@hospital.example" in client.get("/sign-in").text


def test_a_token_need_not_name_its_key_if_there_is_only_one(client, provider, monkeypatch):
    monkeypatch.setattr("treatwise.service.access.keys._SECONDS_BETWEEN_FETCHES", 0)
    claims = jwt.decode(provider.token(), options={"verify_signature": False})
    unnamed, forged = (jwt.encode(claims, each.key, "ES384") for each in (provider.signer, Signer()))
    assert (ask(client, unnamed), ask(client, forged)) == (200, 401)
    provider.signer.key_set["keys"] += Signer("key-2").key_set["keys"]
    monkeypatch.setattr("treatwise.service.access.keys._SECONDS_KEPT", 0)
    assert ask(client, unnamed) == 401


@pytest.mark.parametrize(
    ("secret", "ways", "in_body"),
    [
        ("", None, {"client_id"}),
        ("hush", None, set()),
        ("hush", ["client_secret_post", "client_secret_basic"], set()),
        ("hush", ["client_secret_post"], {"client_id", "client_secret"}),
    ],
)
def test_the_client_proves_itself_in_one_way(client, provider, monkeypatch, secret, ways, in_body):
    monkeypatch.setenv("TREATWISE_OIDC_SECRET", secret)
    provider.described = {"token_endpoint_auth_methods_supported": ways}
    assert client.get("/sign-in").status_code == 200
    form, header = provider.redeemed
    assert form.keys() & {"client_id", "client_secret"} == in_body
    assert header == (None if in_body else f"Basic {base64.b64encode(b'page:hush').decode()}")


@pytest.mark.parametrize(("address", "trusted"), [("127.0.0.1", True), ("192.0.2.0/24", False)])
def test_a_proxy_names_the_user_only_from_its_address_and_with_its_secret(
    clinic, tmp_path, monkeypatch, address, trusted
):
    monkeypatch.setenv("TREATWISE_PROXY_SECRET", PROXY_SECRET)
    settings = {
        "url": "https://cds.example",
        "proxy": {"addresses": [address], "tls": True, "user_header": "X-User"},
    }
    with running(clinic, tmp_path, settings) as client:

        def status(*headers):
            return client.get(
                f"{client.local}/patient?id=N00001", headers=[("Host", "cds.example"), *headers]
            ).status_code

        user, proof = ("X-User", "ann"), ("X-Treatwise-Proxy-Secret", PROXY_SECRET)
        assert [status(user), status(proof), status(user, ("X-User", "bob"), proof)] == [401] * 3
        assert status(user, proof, ("X-Forwarded-For", "192.0.2.1")) == (200 if trusted else 401)
        assert [row.caller for row in client.rows(SHOWN)] == ["ann"] * trusted


def test_a_proxy_without_a_secret_is_refused(clinic, tmp_path):
    settings = {"proxy": {"addresses": ["127.0.0.1"], "user_header": "X-User"}}
    with pytest.raises(TreatwiseError, match="TREATWISE_PROXY_SECRET"), running(clinic, tmp_path, settings):
        pass
