"""Fixtures for the tests that run a real coding agent."""

import pytest

from observers.hosts import HOSTS
from tests.e2e import agents
from tests.hosts.live import Live, end_daemons


@pytest.fixture(scope="session")
def installed_agents():
    """The pinned npm packages, installed into `.e2e` before the home folder is swapped."""
    agents.prepare()


@pytest.fixture(params=HOSTS)
def agent(request, installed_agents, home, project):
    """Each coding agent in turn, at home in the throw-away folders."""
    return agents.Agent(request.param, home, project)


@pytest.fixture
def live(home, project):
    """Our installation in the same folders, whose daemons end with the test."""
    live = Live(home, project)
    yield live
    end_daemons(live.layout)
