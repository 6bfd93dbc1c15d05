import socket

import pytest

from tests.otel.receiver import Receiver
from tests.support import write_config


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("observers.otel.sender.BACKOFF", (0.01, 0.01, 0.01))
    monkeypatch.setattr("observers.otel.sender.GATHER", 0.01)


@pytest.fixture
def receiver(home, project):
    """A collector that the user's config names."""
    with Receiver() as receiver:
        receiver.configure(home)
        yield receiver


@pytest.fixture
def dead_collector(home, project):
    """The config names a port that we hold, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{held.getsockname()[1]}"
        write_config(home, f'[otel]\nendpoint = "{url}"\n')
        yield url
