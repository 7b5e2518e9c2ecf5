import re
from html import unescape

import pytest
from fastapi.testclient import TestClient

from bt_decision import Engine
from bt_decision.visualize.console import Users, create_app
from tests.chromium import browser  # noqa: F401
from tests.console import lending

BASE = "http://127.0.0.1"


class Visitor(TestClient):
    """A browser without the rendering: it keeps cookies and fills in forms."""

    def submit(self, page, action=None, **fields):
        """Post to a page's address, or to `action`, with the page's hidden fields."""
        hidden = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text)
        data = {name: unescape(value) for name, value in hidden} | fields
        return self.post(action or page.url, data=data)


@pytest.fixture
def engine(clock):
    with Engine(":memory:", *lending.FLOWS, clock=clock) as engine:
        yield engine
    lending.OUTAGES.clear()


@pytest.fixture
def users(engine):
    return Users(engine)


@pytest.fixture
def app(engine):
    return create_app(engine)


@pytest.fixture
def stranger(app):
    return Visitor(app, BASE)


@pytest.fixture
def person(app, users):
    """Makes a user who is signed in to the pages."""

    def signed_in(name, roles=("officer",), rights=("read", "answer")):
        visitor = Visitor(app, BASE)
        visitor.token = users.add(name, roles, rights)
        visitor.submit(visitor.get(users.link(name)), "/signin")
        return visitor

    return signed_in


@pytest.fixture
def service(app, users):
    """Makes a user who calls the API with a token."""

    def with_token(name, *rights, roles=()):
        token = users.add(name, roles, rights)
        return Visitor(app, BASE, headers={"Authorization": f"Bearer {token}"})

    return with_token
