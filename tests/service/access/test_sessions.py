import time
from contextlib import closing

import httpx
import pytest

from tests.service.page.tab import Tab
from tests.service.running import running


def signed_in(client):
    browser = httpx.Client(base_url=client.origin, trust_env=False)
    browser.get(client.address)
    return browser


def statuses(client, cookies):
    """Of a look and a write, by page and by API."""
    score = {"patient": "N00001", "time": 80, "score": 9}
    with httpx.Client(
        base_url=client.origin, trust_env=False, cookies=cookies, follow_redirects=True
    ) as kept:
        sent = (
            kept.get("/patient?id=N00001"),
            kept.post("/score", data=score),
            kept.post("/api/scores", json=score),
        )
    return {each.status_code for each in sent}


@pytest.mark.parametrize("ending", ["signing out", "signing in again"])
def test_a_kept_cookie_is_refused_once_its_session_has_ended(clinic_service, ending):
    with closing(signed_in(clinic_service)) as browser, closing(signed_in(clinic_service)) as other:
        cookies = dict(browser.cookies)
        assert statuses(clinic_service, cookies) == {200}
        browser.post("/sign-out") if ending == "signing out" else browser.get(clinic_service.address)
        assert statuses(clinic_service, cookies) == {401} and other.get("/").status_code == 200


def test_a_session_ends_when_idle_and_in_any_case_after_its_hours(clinic_service, monkeypatch):
    def after(minutes, browser):
        now[0] += 60 * minutes
        return browser.get("/card").status_code

    now = [time.time()]
    monkeypatch.setattr("treatwise.service.access.sessions._now", lambda: now[0])
    with closing(signed_in(clinic_service)) as idle:
        assert [after(minutes, idle) for minutes in (29, 29, 31, 0)] == [200, 200, 401, 401]
    with closing(signed_in(clinic_service)) as busy:
        assert [after(29, busy) for _ in range(17)] == [200] * 16 + [401]


def test_what_is_sent_after_a_restart_is_said_to_be_lost(clinic, tmp_path):
    with running(clinic, tmp_path) as client:
        browser = signed_in(client)
        headers = {"Origin": client.origin, "Referer": f"{client.origin}/patient?id=N00002"}
        tabs = {
            name: Tab(browser, "N00002", headers) for name in ("Save score", "Accept", "Save the details")
        }
    with closing(browser), running(clinic, tmp_path, port=httpx.URL(client.origin).port) as client:
        for name, tab in tabs.items():
            assert tab.press(name).status == 401 and "What you sent was not saved" in tab.text
        assert "N00002" in tab.press("Sign in", token=client.service.identities.token).heading
        assert not client.entries()
