import json
import logging
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from hypothesis import given
from hypothesis import strategies as st

from tests.service.running import Signer, running
from treatwise.errors import TreatwiseError
from treatwise.service.access.limits import nesting
from treatwise.service.settings import ServiceSettings, load_settings

JSON = {"Content-Type": "application/json"}


def test_every_route_but_health_and_signing_in_needs_the_token(client):
    from treatwise.service.api import api
    from treatwise.service.cds.routes import cds
    from treatwise.service.page.routes import pages
    from treatwise.service.page.submissions import submissions

    routes = [
        (min(each.methods), each.path) for router in (api, cds, pages, submissions) for each in router.routes
    ]
    assert len(routes) > 20
    for method, path in [*routes, ("GET", "/openapi.json")]:
        for header in ("", "Bearer", "Bearer wrong", b"Bearer \xff"):
            status = client.request(method, path, headers={"Authorization": header}).status_code
            assert status == (200 if path in ("/page.css", "/icon.svg") else 401), path


def test_the_printed_address_signs_a_browser_in(client):
    with httpx.Client(base_url=client.origin, trust_env=False) as browser:
        assert browser.get("/sign-in?token=wrong").status_code == 401
        response = browser.get(f"{client.address}&then=//127.0.0.1:1/")
        assert response.headers["location"] == "/" and "HttpOnly" in response.headers["set-cookie"]
        assert client.address.partition("=")[2] not in response.headers["set-cookie"]
        page = browser.get("/")
        assert page.status_code == 200 and page.headers["cache-control"] == "no-store"
        assert page.headers["content-security-policy"].startswith("default-src 'none'")
        browser.post("/sign-out")
        assert browser.get("/").status_code == 401


def test_other_hosts_and_origins_are_refused(client):
    assert client.get("/health", headers={"Host": "other.example"}).status_code == 400
    score = {"patient": "N00001", "time": 0, "score": 3}
    for origin, status in (
        ("https://other.example", 403),
        ("null", 403),
        ("http://127.0.0.1:1", 403),
        (client.origin, 200),
    ):
        assert client.post("/api/scores", json=score, headers={"Origin": origin}).status_code == status


def test_size_nesting_and_rate_are_limited(clinic, tmp_path):
    with running(clinic, tmp_path, {"limits": {"body_bytes": 1000, "requests_a_minute": 5}}) as client:
        assert client.post("/api/batches", content=b" " * 1001).status_code == 413
        assert client.post("/api/batches", content=iter([b" " * 600] * 2)).status_code == 413
        assert "nested" in client.post("/api/batches", content=b"[" * 100, headers=JSON).text
        assert client.post("/api/batches", content=b"{not json", headers=JSON).status_code == 422
        assert [client.get("/metrics").status_code for _ in range(2)] == [200, 429]
        assert client.get("/health", headers={"Authorization": ""}).status_code == 200


@given(
    st.recursive(
        st.text('[]{}"\\a'), lambda inner: st.lists(inner) | st.dictionaries(st.text('[{"\\'), inner)
    )
)
def test_nesting_is_the_depth_of_the_parsed_value(value):
    def depth(each):
        inner = each.values() if isinstance(each, dict) else each
        return 0 if isinstance(each, str) else 1 + max(map(depth, inner), default=0)

    assert nesting(json.dumps(value).encode()) == depth(value)


def test_the_log_says_who_saw_whom_and_holds_no_value(client, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "treatwise.service")
    client.get(client.address)
    client.send_json("scores", patient="N00003", time=0, score=17.125)
    client.send_json("recommendations", 422, patient="x", features={"age": "confidential"})
    client.get("/patient?id=N00004")

    def fail(*_, **__):
        raise ValueError("confidential")

    monkeypatch.setattr("treatwise.model.model.Model.recommend", fail)
    assert "confidential" not in client.send_json("recommendations", 500, patient="N00005")["detail"]
    lines = [json.loads(each.message) for each in caplog.records if each.name.endswith("access")]
    seen = [(each["caller"], each["route"], each["patients"][0]) for each in lines if each["patients"]]
    assert seen[:2] == [("local user", "/api/scores", "N00003"), ("local user", "/patient", "N00004")]
    logged = json.dumps([{**each, "time": ""} for each in lines]) + "".join(
        each.message for each in caplog.records if each.name == "treatwise.service"
    )
    assert "ValueError" in logged
    assert not any(word in logged for word in ("17.125", "confidential", client.address.partition("=")[2]))


OIDC = {"oidc": {"issuer": "https://id.example", "audience": "treatwise"}}
PROXY = {"proxy": {"addresses": ["127.0.0.1"], "tls": True}}
URL = {"url": "https://cds.example"}


@pytest.mark.parametrize(
    ("host", "written", "lacking"),
    [
        ("0.0.0.0", {}, "authentication.*TLS.*url"),
        ("192.0.2.1", OIDC | URL, "needs TLS"),
        ("192.0.2.1", PROXY | URL, "needs authentication"),
        ("127.0.0.1", PROXY | URL, "needs authentication"),
        ("::", OIDC | PROXY, "needs its https"),
    ],
)
def test_other_machines_need_authentication_and_tls(host, written, lacking):
    with pytest.raises(TreatwiseError, match=lacking):
        ServiceSettings.model_validate(written).check_exposure(host)
    ServiceSettings.model_validate(OIDC | PROXY | URL).check_exposure(host)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('[cds]\nfhir_servers = ["http://fhir.example"]', "cds.fhir_servers.0.*https://"),
        ('[tls]\ncertificate = "a.pem"\nkey = "b.pem"', "a.pem does not exist"),
        ("[limit]", "'limit'"),
        ("url = ", "not valid TOML"),
    ],
)
def test_faulty_settings_are_named(tmp_path, text, said):
    (tmp_path / "service.toml").write_text(text)
    with pytest.raises(TreatwiseError, match=said):
        load_settings(tmp_path / "service.toml")


def test_it_serves_its_own_tls(clinic, tmp_path):
    key, name, now = Signer().key, x509.Name.from_rfc4514_string("CN=test"), datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    pem, file = serialization.Encoding.PEM, tmp_path / "tls.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(private + certificate.public_bytes(pem))
    trusting = ssl.create_default_context(cadata=certificate.public_bytes(pem).decode())
    with running(clinic, tmp_path, {"tls": {"certificate": file, "key": file}}, verify=trusting) as client:
        assert client.origin.startswith("https://")
        assert "Secure" in client.get(client.address).headers["set-cookie"]
