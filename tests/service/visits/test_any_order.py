"""Two users at one patient, in any order, against a dictionary of what should stand."""

import os
from collections import Counter
from contextlib import ExitStack

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.service.page.tab import Tab
from tests.service.running import BEHIND_A_PROXY, PROXY_SECRET, as_user, running
from treatwise.service.drift import features_of
from treatwise.service.histories import read_whole

EXAMPLES = int(os.environ.get("TREATWISE_EXAMPLES", 4))
NOTHING = "nothing, or something else"
USERS = st.sampled_from(["first", "second"])
DAYS = st.sampled_from([0, 14, 28, 42, 56])
SCORES = st.integers(5, 15)
PLACES = st.integers(0, 9)


class Service:
    """It can be stopped and started on the same database."""

    def __init__(self, clinic, folder):
        self.arguments, self.stack = (clinic, folder, BEHIND_A_PROXY), ExitStack()

    def restart(self):
        self.stack.close()
        self.client = self.stack.enter_context(running(*self.arguments))
        self.client.headers.update(as_user("observer"))


class Clinic(RuleBasedStateMachine):
    """`held` maps ("score", day), ("decision", day) and ("age", 0) to their values. `acts` has what each replaced."""

    def __init__(self, service, tried):
        super().__init__()
        self.service, self.tried, self.restarts = service, tried, 0
        service.client.emptied().send_json("patients", patient="A", features={"age": 44})
        service.client.send_json("scores", patient="A", time=0, score=12)
        self.held, self.acts = {("score", 0): 12}, [{("score", 0): None}]
        self.tabs, self.views = {}, {}
        for user in ("first", "second"):
            self.reload(user)

    def of(self, kind, held=None):
        return {day: value for (own, day), value in sorted((held or self.held).items()) if own == kind}

    def visit(self, held=None):
        day = max(self.of("score", held) | self.of("decision", held))
        return day, "Decided" if day in self.of("decision", held) else "Open"

    def attempt(self, user, changes, button, **typed):
        """A write takes effect if, and only if, nothing was written since its author's page was drawn."""
        fresh = self.views[user][0] == len(self.acts)
        changes = {slot: value for slot, value in changes.items() if self.held.get(slot) != value}
        tab = self.tabs[user].press(button, **typed)
        if fresh:
            assert tab.confirm().status == 200, tab.text
        elif changes:
            assert tab.status == 409 and "meanwhile" in tab.text, tab.text
        if fresh and changes:
            self.acts.append({slot: self.held.get(slot) for slot in changes})
            self.held = {slot: value for slot, value in (self.held | changes).items() if value is not None}
        self.tried[button, fresh] += 1
        self.reload(user)

    @rule(user=USERS)
    def reload(self, user):
        self.tabs[user] = Tab(self.service.client, "A", as_user(user))
        self.views[user] = len(self.acts), self.held

    @rule(user=USERS, day=DAYS, score=SCORES)
    def enter(self, user, day, score):
        button = "Save score" if self.tabs[user].offers("Save score") else "Correct score"
        self.attempt(user, {("score", day): score}, button, time=day, score=score)

    @rule(user=USERS, place=PLACES, day=DAYS, score=SCORES)
    def correct(self, user, place, day, score):
        self.reload(user)
        days = sorted(self.of("score"), reverse=True)
        wrong = days[place % len(days)]
        self.tabs[user].follow("Correct", days.index(wrong))
        day = day if wrong else 0
        changes = {("score", wrong): None, ("score", day): score}
        self.attempt(user, changes, "Save the correction", time=day, score=score)

    @rule(user=USERS, age=st.integers(20, 40))
    def correct_a_detail(self, user, age):
        if age != self.views[user][1].get(("age", 0)) and age != self.held.get(("age", 0)):
            self.attempt(user, {("age", 0): age}, "Save the details", age=age)

    @rule(user=USERS, accept=st.booleans(), place=PLACES)
    def decide(self, user, accept, place):
        tab, (day, _) = self.tabs[user], self.visit(self.views[user][1])
        advised = tab.html.partition('<p class="answer')[2].partition("<strong>")[2].partition("<")[0].lower()
        button = next((each for each in ("Accept", "Give") if accept and tab.offers(each)), None)
        note = f"Said {sum(self.tried.values())}"
        if button:
            self.attempt(user, {("decision", day): ("Accepted", advised, user, note)}, button)
        else:
            given = [each for each in ("therapy", "medication", NOTHING) if each != advised][place % 2 - 1]
            typed = {"action": " " if given == NOTHING else given, "reason": "preference", "comment": note}
            self.attempt(
                user, {("decision", day): ("Overridden", given, user, note)}, "Record the override", **typed
            )

    @rule(user=USERS, place=PLACES)
    def withdraw(self, user, place):
        slots = [slot for slot in sorted(self.views[user][1]) if slot[0] != "age" and slot != ("score", 0)]
        if slots:
            kind, day = slots[place % len(slots)]
            self.attempt(user, {(kind, day): None}, "Withdraw", having={"slot": f"{kind} {day}"})

    @rule(user=USERS, place=PLACES)
    def undo(self, user, place):
        self.reload(user)
        free = [
            act
            for after, act in enumerate(self.acts, 1)
            if not any(act.keys() & later.keys() for later in self.acts[after:])
        ][::-1]
        assert len(self.tabs[user].offers("Undo")) == len(free) + 1  # entering the patient can be undone too
        if (act := free[place % len(free)]).get(("score", 0), 1) is not None:
            self.attempt(user, act, "Undo", place=place % len(free))

    @precondition(lambda self: self.restarts < 1 and len(self.acts) > 4)
    @rule()
    def restart(self):
        self.service.restart()
        self.restarts += 1
        self.tried["restart", True] += 1
        for tab in self.tabs.values():
            tab.client = self.service.client

    @rule(user=USERS, at=DAYS)
    def look(self, user, at):
        client = self.service.client
        before = client.service.store.journals(), client.monitoring()
        Tab(client, "A", as_user(user)).press("Try it", score=3)
        Tab(client, "A", as_user(user), at=at).go("/").go("/monitoring")
        client.send_json("histories", patient="A")
        after = client.service.store.journals(), client.monitoring()
        assert before == after

    @invariant()
    def everything_agrees(self):
        client, (day, state) = self.service.client, self.visit()
        scores, decisions = self.of("score"), self.of("decision")

        tab = Tab(client, "A")
        assert tab.heading.startswith(f"Patient A day {day} ") and tab.heading.endswith(state)
        assert bool(tab.offers("Accept")) == (state == "Open")
        for row, each in zip(tab.timeline, sorted(scores | decisions, reverse=True), strict=True):
            assert row.startswith(f"day {each} {scores.get(each, '–')} ")
            outcome, given, user, _ = decisions.get(each, [None] * 4)
            assert ("Accepted" in row or "Overridden" in row) == bool(outcome)
            assert not outcome or (
                f"{outcome}{':' if outcome == 'Accepted' else ' with'} {given}." in row and f" {user}," in row
            )

        rows = {
            "outcome": [{"time": each, "score": score} for each, score in scores.items()],
            "plan": [{"time": each, "treatment": said[1]} for each, said in decisions.items()],
        }
        served, desk = client.service.watcher.served, client.service.store
        posted = read_whole(
            served.study,
            served.model.schema,
            [("A", {"patients": [{"age": self.held.get(("age", 0), 44)}], **rows})],
        )
        assert facts(served.known(["A"], desk.journals())) == facts(posted)

        found, outcomes = client.monitoring(), Counter(said[0] for said in decisions.values())
        accepted = found["overall"]["accepted"] or {"count": 0, "total": 0}
        assert (accepted["count"], accepted["total"]) == (outcomes["Accepted"], len(decisions))
        assert sum(found["changes"].values()) == sum(found["overrides"].values()) == outcomes["Overridden"]
        assert found["overall"]["decisions"] == len(decisions)
        assert sum(each["covered"]["total"] for each in found["forecasts"]) == len(scores) - 1


def facts(records):
    events = records.events
    named = zip(events.time.tolist(), events.code.tolist(), map(str, events.value), strict=True)
    return features_of(records), [(time, records.codes[code], value) for time, code, value in named]


def test_the_record_the_page_and_monitoring_agree_whatever_the_order(clinic, tmp_path, monkeypatch):
    monkeypatch.setenv("TREATWISE_PROXY_SECRET", PROXY_SECRET)
    service, tried = Service(clinic, tmp_path), Counter()
    with service.stack:
        service.restart()
        run_state_machine_as_test(
            lambda: Clinic(service, tried),
            settings=settings(
                max_examples=EXAMPLES,
                stateful_step_count=25,
                phases=[Phase.generate],
            ),
        )
    assert {fresh for _, fresh in tried} == {True, False} and tried["restart", True]
