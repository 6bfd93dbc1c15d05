"""Fixtures for the tests that run a real coding agent."""

import pytest

from observers.hosts import HOSTS
from tests.e2e import agents
from tests.hosts.conftest import live

__all__ = ["live"]


@pytest.fixture(scope="session")
def installed_agents():
    """The pinned npm packages, installed into `.e2e` before the home folder is swapped."""
    agents.prepare()


@pytest.fixture(params=[name for name in agents.DRIVERS if name in HOSTS])
def agent(request, installed_agents, home, project):
    """Each coding agent in turn, at home in the throw-away folders."""
    return agents.Agent(request.param, home, project)


@pytest.fixture
def claude(installed_agents, home, project):
    """Claude Code alone."""
    return agents.Agent("claude-code", home, project)
