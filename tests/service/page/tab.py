"""A browser's tab without the browser: it reads the page's text, and sends its forms as they stand."""

import re
from html import unescape
from html.parser import HTMLParser


class Tab(HTMLParser):
    """`text` is what the page says. Each form lists its fields, and each button knows its form."""

    def __init__(self, client, patient=None, headers=None, **query):
        super().__init__()
        self.client, self.headers = client, headers or {}
        if patient:
            self.go("/patient", id=patient, **query)

    def go(self, path, **query):
        return self._load(
            self.client.get(path, params=query or None, headers=self.headers, follow_redirects=True)
        )

    def follow(self, name, place=0):
        return self.go([link["href"] for link in self.links if link["text"].startswith(name)][place])

    def offers(self, name):
        return [button for button in self.buttons if button["text"].startswith(name)]

    def form_of(self, name, place=0):
        button = self.offers(name)[place]
        return button["owner"] or next(form for form in self.forms if form.get("id") == button["form"])

    def press(self, name, place=0, having=None, **typed):
        """Type in the button's form, and press it. `having` picks the form by what its fields hold."""
        if having:
            place = next(
                place
                for place, button in enumerate(self.offers(name))
                if having.items()
                <= (self.form_of(name, place)["fields"] | {button.get("name"): button.get("value")}).items()
            )
        button, form = self.offers(name)[place], self.form_of(name, place)
        fields = dict(form["fields"])
        for key, value in typed.items():
            key = key if key in fields else f"cell:{key}"
            assert key in fields, f"there is no field {key}"
            fields[key] = value
        fields |= {button["name"]: button["value"]} if "name" in button else {}
        action = button.get("formaction", form["action"])
        return self._load(self.client.post(action, data=fields, headers=self.headers, follow_redirects=True))

    def confirm(self):
        return self.press("Yes, go ahead") if self.offers("Yes, go ahead") else self

    def between(self, start, end):
        return self.text.partition(start)[2].partition(end)[0]

    @property
    def heading(self):
        return _plain(re.search(r"<h1>(.*?)</h1>", self.html, re.S)[1])

    @property
    def timeline(self):
        """Its rows, as text."""
        table = self.html.partition('<table class="timeline">')[2].partition("</table>")[0]
        return [_plain(row) for row in table.split("<tr")[2:]]

    def _load(self, response):
        self.status, self.html = response.status_code, response.text
        assert self.status < 500, self.html
        self.forms, self.buttons, self.links = [], [], []
        self._form = self._named = self._select = None
        self.feed(self.html)
        self.text = _plain(self.html)
        return self

    def handle_starttag(self, tag, attributes):
        own = dict(attributes)
        if tag == "form":
            self._form = own | {"fields": {}}
            self.forms.append(self._form)
        elif tag in ("button", "a"):
            self._named = own | {"text": "", "owner": self._form}
            (self.links if tag == "a" else self.buttons).append(self._named)
        elif tag in ("input", "select") and self._form:
            self._select = own["name"] if tag == "select" else None
            chosen = own.get("type") != "checkbox" or "checked" in own
            self._add(own["name"], own.get("value", "") if chosen else "")
        elif tag == "option" and self._select and "selected" in own:
            self._add(self._select, own["value"])
        elif tag == "option" and self._select and self._select.startswith("cell:"):
            self._form["fields"][self._select], self._select = own["value"], None

    def _add(self, name, value):
        fields = self._form["fields"]
        fields[name] = [*fields.get(name, ()), value] if name == "therapy" else value

    def handle_endtag(self, tag):
        self._form = None if tag == "form" else self._form
        self._named = None if tag in ("button", "a") else self._named
        self._select = None if tag == "select" else self._select

    def handle_data(self, data):
        if self._named:
            self._named["text"] += data


def _plain(html):
    return " ".join(unescape(re.sub(r"^[^<]*?>|<[^>]*>", " ", html)).split())
