"""Granted variables, with two real agents that work in one project at the same time."""

import pytest

from tests.hosts.test_variables import CODE
from tests.support import cli, wait_until, write_skill

pytestmark = pytest.mark.timeout(600)


@pytest.mark.parametrize("agent", ["pi", "opencode"], indirect=True)
def test_each_agents_events_come_with_its_own_value(live, claude, agent):
    write_skill(live.home, "env", "BeforeToolExecution", CODE)
    cli("allow", "env", "--env", "ACCOUNT")
    for each in (claude, agent):
        live.install(each.host)
        each.env["ACCOUNT"] = f"client of {each.host}"
    runs = []
    for each, other in ((claude, agent), (agent, claude)):
        meet = f"touch {each.host}; until test -e {other.host}; do sleep 0.1; done"
        script = {"@@a": [[each.shell(meet)], [each.shell("true")]]}
        runs.append(each.start(each.command("go @@a", False), script))
    for run in [wait() for wait in runs]:
        assert run.code == 0, run.output

    wait_until(lambda: len(live.rows("saw")) == 4)
    hosts = {row["session_id"]: row["host"] for row in live.rows("BeforeToolExecution")}
    seen = [(hosts[row["session_id"]], row["data"]["reversed"][::-1]) for row in live.rows("saw")]
    assert sorted(seen) == sorted([(e.host, e.env["ACCOUNT"]) for e in (claude, agent)] * 2)
