import asyncio
import threading
from contextlib import suppress

import pytest

from observers import ObserversError, Runtime, events
from observers.paths import Folders, Project
from observers.runtime import watch
from observers.runtime.relay import Relay
from tests.core.helpers import journal, load, noted, run, seen, tool
from tests.support import cli, is_running, python, trust, wait_until, write, write_skill

HOOK = "BeforeToolExecution"
NAMES = "def observe(event, skill): skill.record('got', event=type(event).__name__)"


def names(got):
    return [type(event).__name__ for event in got]


def got_by(skill):
    return [data["event"] for data in noted(skill, "got")]


def test_the_runtime_tells_of_its_own_life(project):
    write_skill(project, "mine", HOOK)
    trust()
    got = []
    with load(observers=[(events.Event, got.append)]) as runtime:
        runtime.reload()
    assert names(got) == [
        *("AppStartup", "TrustVerification", "BeforeSkillLoad", "AfterSkillLoad"),
        *("AppShutdown", "BeforeSkillUnload", "AfterSkillUnload"),
    ]
    assert (got[1].decision, got[2].name, got[2].scope) == ("trusted", "mine", "project")


def test_an_exception_that_leaves_the_block_is_a_crash_and_a_clean_exit_is_not(project):
    got = []
    with pytest.raises(SystemExit), load(observers=[("AppCrash", got.append)]):
        raise SystemExit(0)
    with pytest.raises(KeyError), load(observers=[("AppCrash", got.append)]):
        raise KeyError("lost")
    [crash] = got
    assert crash.error_type == "KeyError"
    assert 'raise KeyError("lost")' in crash.traceback


def test_a_skill_gets_what_it_declared_by_the_handler_that_fits(home, project):
    code = """
        import asyncio
        def on_before_tool_execution(event):
            print("no skill argument", event.tool_name)
        async def on_session_end(event, skill):
            await asyncio.sleep(0)
            skill.record("got", event="async", kind=skill.name)
        def on_session_start(event, skill):
            skill.record("got", event="undeclared")
        def observe(event, context):
            context.record("got", event=type(event).__name__)
    """
    write_skill(home, "mine", f"{HOOK}, SessionEnd, ModelSwitch", code)
    run(events.SessionStart(), tool(), events.SessionEnd(), events.ModelSwitch(model="m"))
    assert noted("mine", "got") == [{"event": "async", "kind": "mine"}, {"event": "ModelSwitch"}]
    assert noted("mine", "output") == [{"stream": "stdout", "text": "no skill argument Bash"}]
    assert [row["event"] for row in seen("mine")] == [HOOK, "SessionEnd", "ModelSwitch"]


def test_a_projects_skill_sees_only_its_projects_events(project, home, tmp_path):
    write_skill(project, "local", HOOK)
    write_skill(home, "global", HOOK)
    (project / "clone/.git").mkdir(parents=True)
    trust()
    places = {"none": None, "sub": f"{project}/src", "old": f"{project}-old", "clone": "clone"}
    run(*(tool(name, project=place) for name, place in places.items()))
    assert [row["tool_name"] for row in seen("local")] == ["none", "sub"]
    assert len(seen("global")) == 4
    assert seen("local")[0]["project"] == str(project)


def test_a_skill_sees_its_own_load_and_unload_and_nothing_after(project, tmp_path):
    hooks = f"BeforeSkillLoad AfterSkillLoad {HOOK} BeforeSkillUnload AfterSkillUnload"
    folder = write_skill(tmp_path, "guest", hooks, NAMES, under="elsewhere")
    with load() as runtime:
        runtime.emit(tool())
        assert runtime.load_skill(folder, scope="user") is True
        runtime.emit(tool())
        runtime.unload_skill("user:guest")
        runtime.reload()
        runtime.emit(tool())
    assert got_by("guest") == hooks.split()


def test_a_plugin_connects_around_its_skills(project, tmp_path):
    hooks = "BeforePluginConnect AfterPluginConnect BeforePluginDisconnect AfterPluginDisconnect"
    plugin = write_skill(tmp_path, "kit", hooks, NAMES, under="elsewhere", manifest="PLUGIN.md")
    write_skill(plugin, "inner", HOOK, under="skills")
    got = []
    with load(scopes=()) as runtime:
        runtime.observe(events.Event, got.append)
        for _ in range(2):
            assert runtime.connect_plugin(plugin, scope="user") is True
            runtime.emit(tool())
            runtime.disconnect_plugin("kit")
            runtime.emit(tool())
    assert names(got)[:9] == [
        *("BeforePluginConnect", "BeforeSkillLoad", "AfterSkillLoad", "AfterPluginConnect", HOOK),
        *("BeforePluginDisconnect", "BeforeSkillUnload", "AfterSkillUnload"),
        "AfterPluginDisconnect",
    ]
    assert got_by("kit") == hooks.split() * 2
    assert len(seen("inner")) == 2


def test_loading_or_unloading_what_is_not_there_is_an_error(project):
    with load() as runtime:
        with pytest.raises(ObserversError, match=r"has no SKILL\.md"):
            runtime.load_skill(project / "missing")
        with pytest.raises(ObserversError, match="No skill called 'missing'"):
            runtime.unload_skill("missing")
        with pytest.raises(ValueError, match="not a scope"):
            runtime.load_skill(project, scope="root")


def test_reload_picks_up_trust_edits_and_new_skills(project, home):
    write_skill(project, "local", HOOK)
    with load() as runtime:
        runtime.emit(tool("before"))
        trust()
        for version in ("one", "two"):
            write_skill(
                home, "new", HOOK, f"def observe(e, skill): skill.record('v', is_='{version}')"
            )
            runtime.reload()
            runtime.emit(tool(version))
            runtime.flush()
    assert [row["tool_name"] for row in seen("local")] == ["one", "two"]
    assert noted("new", "v") == [{"is_": "one"}, {"is_": "two"}]


def test_an_embedder_can_leave_parts_out_and_move_our_folders(project, home, tmp_path):
    write_skill(home, "usual", HOOK)
    write_skill(tmp_path / "other", "moved", HOOK)
    loaded = []
    run(home=tmp_path / "other", observers=[("AfterSkillLoad", loaded.append)])
    run(journal=False)
    assert [event.name for event in loaded] == ["moved"]
    assert (tmp_path / "other/.local/state/observers/journal.db").exists()
    assert not (home / ".local").exists()


def test_a_worker_starts_at_its_first_event_stays_and_ends_with_the_runtime(home, project):
    code = "import os\nprint('loaded')\ndef observe(e, skill): skill.record('pid', pid=os.getpid())"
    write_skill(home, "mine", HOOK, code)
    with load(delivery="inline") as runtime:
        runtime.flush()
        assert journal("mine") == []
        runtime.emit(tool())
        runtime.emit(tool())
    first, second = noted("mine", "pid")
    assert first == second
    assert not is_running(first["pid"])
    assert len(noted("mine", "output")) == 1


def test_state_lasts_and_belongs_to_a_location_not_a_name(home, project):
    code = """
        log = None
        def observe(event, skill):
            global log
            log = open(skill.state_dir / "log", "a+")  # Never closed, so flushed only at exit.
            skill.record("size", of=log.tell())
            log.write("x")
    """
    write_skill(home, "same", HOOK, code)
    run()
    write_skill(project, "same", HOOK, code)
    trust()
    run()
    sizes = [(row["scope"], row["data"]["of"]) for row in journal("same") if "record" in row]
    assert sorted(sizes) == [("project", 0), ("user", 0), ("user", 1)]


def test_a_tool_block_emits_start_end_error_and_duration():
    got = []
    with Runtime(delivery="inline") as runtime:
        runtime.observe(events.Event, got.append)
        with runtime.tool("Bash", {"command": "ls"}, session_id="s") as call:
            call.result = "a.txt"
        with pytest.raises(OSError, match="gone"), runtime.tool("Read"):
            raise OSError("gone")
    start, done, _, failed, error, _ = got
    assert (done.result, done.status, done.session_id) == ("a.txt", "ok", "s")
    assert done.call_id == start.call_id != failed.call_id
    assert done.duration_ms > 0
    assert (failed.status, failed.error, error.error_type) == ("error", "gone", "OSError")


@pytest.mark.parametrize(
    ("settings", "raised", "expected"),
    [
        ({"status": "error", "error": "exit 2"}, None, ("error", "exit 2", [None])),
        ({"error": "exit 2"}, None, ("error", "exit 2", [None])),
        ({"error": OSError("gone")}, None, ("error", "gone", ["OSError"])),
        ({"status": "error"}, None, ("error", None, [None])),
        ({"status": "denied", "error": "by the user"}, None, ("denied", "by the user", [])),
        ({"status": "ok"}, OSError("gone"), ("error", "gone", ["OSError"])),
        ({"status": "interrupted"}, OSError("gone"), ("interrupted", "gone", [])),
    ],
)
def test_a_tool_block_reports_the_outcome_that_is_set_on_it(settings, raised, expected):
    done, errors = [], []
    with Runtime(delivery="inline") as runtime:
        runtime.observe("AfterToolExecution", done.append)
        runtime.observe("ToolError", errors.append)
        with suppress(OSError), runtime.tool("Bash") as call:
            for name, value in settings.items():
                setattr(call, name, value)
            if raised:
                raise raised
    [after] = done
    assert (after.status, after.error, [error.error_type for error in errors]) == expected


def test_an_unknown_status_is_refused_with_the_choices():
    refusal = pytest.raises(ValueError, match="Choose from: ok, error")
    with Runtime() as runtime, runtime.tool("Bash") as call, refusal:
        call.status = "failed"


def test_a_subclass_that_overrides_emit_gets_a_tool_blocks_events():
    passed, got = [], []

    class Host(Runtime):
        def emit(self, event):
            passed.append(event)
            super().emit(event)

    with Host(delivery="inline") as runtime:
        runtime.observe(HOOK, got.append)
        with runtime.tool("Bash"):
            pass
    assert names(passed) == ["AppStartup", HOOK, "AfterToolExecution", "AppShutdown"]
    assert names(got) == [HOOK]


def test_a_relay_that_refreshes_counts_a_new_skill_and_new_trust_at_once(project, monkeypatch):
    monkeypatch.setattr(watch, "INTERVAL", 3600)
    with Relay(Project.find(project, Folders.find()), scopes=["project"]) as relay:
        write_skill(project, "new", HOOK)
        for step in (trust, lambda: cli("disable", "new"), lambda: None):
            relay.refresh()
            relay.emit(tool(relay.survey.find("new").state))
            step()
    assert [row["tool_name"] for row in seen("new")] == ["active"]


def test_async_blocks_and_cancellation(project):
    got = []

    async def call(runtime):
        async with runtime.tool("Sleep"):
            await asyncio.sleep(3600)

    async def host():
        async with load(observers=[("tool:after", got.append)]) as runtime:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(call(runtime), 0.05)

    asyncio.run(host())
    assert [event.status for event in got] == ["interrupted"]


def test_a_host_that_never_closes_loses_nothing(home, project):
    write_skill(home, "mine", f"{HOOK} AppShutdown", NAMES)
    result = python("""
        from observers import Runtime, events
        Runtime.load().emit(events.BeforeToolExecution(tool_name="x"))
    """)
    assert (result.returncode, result.stderr) == (0, "")
    assert got_by("mine") == [HOOK, "AppShutdown"]


def test_a_closed_runtime_leaves_no_thread(home, project):
    write_skill(home, "mine", HOOK, NAMES)
    others = set(threading.enumerate())
    run(scopes=["system", "user"], observers=[(HOOK, id)])
    wait_until(lambda: set(threading.enumerate()) <= others)


def test_emit_after_close_is_harmless_and_not_silent(caplog):
    runtime = Runtime()
    runtime.close()
    runtime.close()
    runtime.emit(tool())
    assert "closed runtime" in caplog.text


def test_helper_modules_and_data_files_work(home, project):
    code = """
        import dataclasses, importlib.resources, pathlib, pkgutil, pkg
        import helper
        from . import sibling
        from pkg.deep import VALUE
        from loose import part

        @dataclasses.dataclass
        class Note:
            text: "str"

        def observe(event, skill):
            data = pathlib.Path(__file__).with_name("data.txt").read_text()
            assert importlib.resources.files("pkg").joinpath("six.txt").read_text() == "six"
            assert pkgutil.get_data("pkg", "six.txt") == b"six"
            assert [module.name for module in pkgutil.iter_modules(pkg.__path__)] == ["deep"]
            skill.record("all", of=[helper.V, sibling.V, VALUE, part.V, Note(data)])
    """
    folder = write_skill(home, "mine", HOOK, code)
    files = {"helper.py": "V = 1", "sibling.py": "V = 2", "pkg/__init__.py": "BASE = 3"}
    files |= {"pkg/deep.py": "from . import BASE as VALUE", "loose/part.py": "V = 4"}
    for name, text in {**files, "data.txt": "five", "pkg/six.txt": "six"}.items():
        write(folder / name, text)
    run()
    assert noted("mine", "all") == [{"of": [1, 2, 3, 4, {"text": "five"}]}]


def test_importing_us_loads_nothing_heavy():
    result = python("""
        import sys, msgspec, blinker
        before = set(sys.modules)
        from observers import Runtime, events
        print(*{name.partition(".")[0] for name in set(sys.modules) - before})
    """)
    heavy = {"asyncio", "sqlite3", "yaml", "typer", "rich", "subprocess", "platformdirs", "logging"}
    assert "observers" in result.stdout.split()
    assert not heavy & set(result.stdout.split())


def test_a_call_completes_even_if_its_last_hook_is_interrupted():
    def interrupted(event):
        raise KeyboardInterrupt

    got = []
    with Runtime(delivery="inline") as runtime:
        runtime.observe(events.Event, got.append)
        runtime.hooks.on("tool:after", interrupted)
        with pytest.raises(KeyboardInterrupt), runtime.tool("Read"):
            raise OSError
        assert names(got) == [HOOK, "AfterToolExecution", "ToolError"]


def test_a_skill_that_vanishes_for_a_moment_comes_back_unasked(home, project, monkeypatch):
    monkeypatch.setattr(watch, "INTERVAL", 0.02)
    manifest = write_skill(home, "mine", HOOK) / "SKILL.md"
    text, got = manifest.read_text(), []
    with load(observers=[(events.Event, got.append)]):
        manifest.unlink()
        wait_until(lambda: "AfterSkillUnload" in names(got))
        manifest.write_text(text)
        wait_until(lambda: names(got).count("AfterSkillLoad") == 2)


def test_an_observer_that_reloads_hears_of_an_unload_once(home, project):
    write_skill(home, "mine", HOOK)
    got = []
    with load(delivery="inline", scopes="user") as runtime:
        runtime.observe("BeforeSkillUnload", lambda event: got.append(event) or runtime.reload())
        runtime.unload_skill("mine")
    assert len(got) == 1
