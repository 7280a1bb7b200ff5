import pytest
from playwright.sync_api import expect

import treatwise
from tests.browser import browser, page  # noqa: F401
from tests.service.running import Fitted, running
from treatwise.service.tables import SHOWN

MARKUP = "<img src=x onerror=alert(1)>\"'&amp;"


@pytest.fixture
def tab(page):  # noqa: F811
    yield page
    assert not [problem for problem in page.problems if "status of 4" not in problem]


def fits_a_tablet(tab):
    tab.set_viewport_size({"width": 768, "height": 1024})
    return tab.evaluate("document.documentElement.scrollWidth <= innerWidth")


def press(tab, name):
    tab.get_by_role("button", name=name).click()


def test_a_visit_under_a_plan_on_a_real_cohort(tab, shared, tmp_path):
    fitted = Fitted.of(tmp_path, shared / "cohorts/opioid_treatment/study.toml").judged(tmp_path, "not shown")
    everyone = treatwise.load_model(fitted.model).recommend(treatwise.load_study(fitted.study))
    flagged = [
        each
        for each in everyone
        if each.plan.action and any(f.severity == "warning" for f in each.plan.flags)
    ]
    with running(fitted, tmp_path) as client:
        tab.goto(client.address)
        expect(tab.locator("tbody th")).to_have_text([each.patient for each in flagged[:50]])
        tab.locator("tbody a").first.click()
        first = flagged[0]
        expect(tab.locator("#plan .answer")).to_contain_text(first.plan.action, ignore_case=True)
        expect(tab.locator("#plan .answer")).to_contain_text("benefit over usual care is not shown")
        expect(tab.locator(".options polygon.band")).to_have_count(
            sum(each.allowed for each in first.plan.options)
        )
        expect(tab.locator("#usual")).to_contain_text("Similar patients")
        colours = {
            tab.locator(each).evaluate("panel => getComputedStyle(panel).backgroundColor")
            for each in ("#plan", "#usual")
        }
        assert len(colours) == 2 and fits_a_tablet(tab)

        tab.get_by_text("What if", exact=False).first.click()
        tab.get_by_label("Supposed score").fill("7")
        press(tab, "Try it")
        expect(tab.locator(".notice.supposed")).to_contain_text("What if the score were 7?")
        expect(tab.locator("#decision")).to_have_count(0)
        tab.get_by_role("link", name="Back to the real record").click()
        assert not client.entries()

        tab.get_by_label("Score (0 to 7)", exact=True).fill("3")
        press(tab, "Save score")
        expect(tab.locator(".timeline tbody tr").first).to_contain_text(f"week {first.time}3")
        tab.get_by_text("Override…").click()
        tab.get_by_label("Given instead").select_option(index=1)
        tab.get_by_label("Reason").select_option("side-effects")
        press(tab, "Record the override")
        expect(tab.locator("#decision")).to_contain_text("Side effects")

        tab.get_by_role("link", name="Monitoring").click()
        expect(tab.locator("#overrides")).to_contain_text("Side effects")
        expect(tab.locator("#forecasts")).to_contain_text("of 1")
        assert fits_a_tablet(tab)
        tab.get_by_role("link", name="Model card").click()
        expect(tab.locator(".model-card")).to_contain_text("As the test says.")


def test_usual_practice_on_a_real_cohort(tab, shared, tmp_path):
    fitted = Fitted.of(tmp_path, shared / "cohorts/breast_cancer/study.toml")
    with running(fitted, tmp_path) as client:
        tab.goto(client.address)
        tab.get_by_role("searchbox").fill("a2-a25b")
        tab.keyboard.press("Enter")
        expect(tab.locator("h1")).to_contain_text("TCGA-A2-A25B")
        (expected,) = treatwise.load_model(fitted.model).recommend(
            treatwise.load_study(fitted.study), "TCGA-A2-A25B"
        )
        usual = expected.leading
        expect(tab.locator(".branch > summary").first).to_have_text(
            f"{usual.label.capitalize()} {usual.probability:.0%}"
        )
        for said in (
            "if a therapy is started now",
            "never had a therapy",
            expected.grounds.similar[0].patient,
            expected.grounds.reasons[0].value,
        ):
            expect(tab.locator("#usual")).to_contain_text(said)
        expect(tab.locator("#plan")).to_have_count(0)
        expect(tab.locator("#record")).to_contain_text("Distant Metastasis")
        assert fits_a_tablet(tab)

        tab.get_by_text("Start systemic, as is usual").click()
        tab.get_by_role("checkbox", name="letrozole").first.check()
        press(tab, "Record it")
        expect(tab.locator("#decision")).to_contain_text("Accepted: systemic: letrozole")
        expect(tab.locator(".timeline tbody tr").first).to_contain_text("drug: letrozole")
        tab.get_by_role("link", name="Next patient").click()
        expect(tab.locator("tbody")).not_to_contain_text("TCGA-A2-A25B")


def test_a_visit_by_keyboard_alone(tab, client):
    def tab_to(text):
        for _ in range(20):
            tab.keyboard.press("Tab")
            if text in tab.evaluate("document.activeElement.outerHTML.slice(0, 300)"):
                return
        raise AssertionError(f"{text} cannot be reached")

    tab.goto(client.address)
    expect(tab.get_by_role("searchbox")).to_be_focused()
    tab.keyboard.type("N00002\n")
    expect(tab.locator("h1")).to_contain_text("N00002")
    tab_to('name="score"')
    with tab.expect_navigation():
        tab.keyboard.type("21\n")
    tab_to("Accept:")
    tab.keyboard.press("Enter")
    expect(tab.locator("#decision")).to_contain_text("Accepted")
    assert [entry.slot.split()[0] for entry in client.entries()] == ["score", "decision"]
    assert {row.channel for row in client.rows(SHOWN)} == {"page"}


def test_a_new_patients_markup_stays_text_and_a_slip_loses_nothing(tab, client):
    tab.goto(client.address)
    tab.get_by_role("link", name="New patient").click()
    for label, typed in (("Patient id", MARKUP), ("Age", "fifty"), ("Sex", MARKUP), ("Score", "12")):
        tab.locator("main").get_by_label(label).fill(typed)
    press(tab, "Save the patient")
    expect(tab.get_by_role("alert")).to_contain_text("fifty")
    expect(tab.get_by_label("Sex")).to_have_value(MARKUP)
    tab.get_by_label("Age", exact=True).fill("50")
    press(tab, "Save the patient")
    expect(tab.locator("h1")).to_contain_text(MARKUP)
    expect(tab.locator("#plan")).to_contain_text(f"Unfamiliar to the model: sex: {MARKUP}")
    tab.get_by_text("Override…").click()
    tab.get_by_label("Given instead").select_option(label="nothing, or something else")
    tab.get_by_label("Reason").select_option("other")
    tab.get_by_label("Comment").fill(MARKUP)
    press(tab, "Record the override")
    expect(tab.locator("#decision")).to_contain_text(MARKUP)
    assert not tab.locator("img").count()
    tab.locator("#entries summary").click()
    tab.get_by_role("row", name="The patient, with all").get_by_role("button").click()
    expect(tab.locator("main")).to_contain_text("60 in all")
