import pytest

from tests.hosts.live import Live, end_daemons


@pytest.fixture
def live(home, project):
    """An installation in the throw-away home folder, whose daemons end with the test."""
    live = Live(home, project)
    yield live
    end_daemons(live.layout)
