"""The real agents, with the hooks and shims that the second release installed."""

import json

import pytest

from observers.hosts import HOSTS
from tests.e2e import agents
from tests.hosts.live import MERGED_HOSTS, end_daemons
from tests.hosts.stored import MODES, restore_second_release
from tests.support import cli

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(params=["plain", "gate"])
def mode(request):
    return request.param


@pytest.fixture
def upgraded(installed_agents, home, monkeypatch, mode):
    live = restore_second_release(home, mode)
    monkeypatch.chdir(live.project)
    yield live
    end_daemons(live.layout)


def agent_with_stored_hooks(live, host):
    """Setting an agent up may replace the settings file that has the hooks."""
    path = live.settings(host)
    stored = path.read_text()
    agent = agents.Agent(host, live.home, live.project)
    if host in MERGED_HOSTS:
        path.write_text(json.dumps(json.loads(stored) | json.loads(path.read_text())))
    agent.approve_hooks()
    return agent


@pytest.mark.parametrize("host", HOSTS)
def test_events_arrive_before_and_after_a_new_install_with_one_approval(upgraded, host, mode):
    agent = agent_with_stored_hooks(upgraded, host)

    def outcomes(word):
        commands = [f"echo {word}", f"echo {word} forbidden"]
        run = agent.run("go @@a", {"@@a": [[agent.shell(command)] for command in commands]})
        assert run.code == 0, run.output
        upgraded.stop()
        ends = upgraded.rows("AfterToolExecution")
        return [end["status"] for end in ends if end["arguments"]["command"] in commands]

    expected = ["ok", "denied" if mode == "gate" else "ok"]
    assert outcomes("before") == expected
    cli("install", host, *MODES[mode])
    assert outcomes("after") == expected
