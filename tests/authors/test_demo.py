import os

from tests.support import cli, confinement_gaps, write_config, write_skill


def test_it_shows_untrusted_then_trusted_with_a_failure_that_harms_nothing():
    done = cli("demo")
    untrusted, trusted = done.stdout.split("\n2. ")[1].split("\n3. ")
    assert "slow-tools saw 0 of 15 events: it is untrusted" in untrusted
    assert "slow-tools saw 3 of 15 events" in trusted
    assert "meddler: failure TypeError: events are read-only" in trusted
    assert "AfterToolExecution  Bash ok, 59 ms: echo hi" in trusted
    assert 'slow-tools: slow tool="Bash" ms=59.0' in trusted
    assert "3 events, 3 failure records" in trusted
    assert (done.stderr, "\x1b" in done.stdout) == ("", False)
    assert ("This system cannot confine" in done.stdout) == bool(confinement_gaps())
    assert max(map(len, done.stdout.splitlines())) <= 80


def test_it_leaves_nothing_behind_and_takes_nothing_from_the_real_folders(project, home, tmp_path):
    expected = cli("demo").stdout
    write_config(home, "this would be a warning")
    write_skill(home, "mine", "AfterToolExecution")
    write_skill(project, "ours", "AfterToolExecution")
    write_skill(tmp_path / "site/observers", "theirs", "AfterToolExecution", under="skills")
    temporary = project / "tmp"
    temporary.mkdir()
    before = sorted(tmp_path.rglob("*"))
    done = cli("demo", env={**os.environ, "TMPDIR": str(temporary)})
    assert (done.stdout, done.stderr) == (expected, "")
    assert sorted(tmp_path.rglob("*")) == before
