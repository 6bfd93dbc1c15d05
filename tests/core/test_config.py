import msgspec
import pytest

from observers import Runtime
from observers.config import Config, load_config
from observers.paths import Folders, Project
from tests.support import cli, write_config


@pytest.fixture
def read(home, project):
    def read(text, encoding="utf-8"):
        write_config(home, "").write_bytes(text.encode(encoding))
        return load_config(Project.find(project, Folders.find()))

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_settings_are_read_however_the_file_was_saved(read, encoding):
    config, problems = read('# caf\u00e9\r\ncontent = "full"\r\n[workers]\r\ntimeout = 2', encoding)
    assert (config.content, config.workers.timeout, problems) == ("full", 2, [])


def test_an_empty_file_is_the_defaults(read):
    assert read("") == (Config(), [])


def test_one_bad_setting_is_named_by_line_and_the_rest_hold(read):
    config, [misspelt, negative] = read('content = "full"\n[workers]\ntimeot = 2\nmemory_mb = -1')
    assert (config.content, config.workers.memory_mb) == ("full", 1024)
    assert "config.toml:3: `timeot` is not a setting here. Did you mean timeout?" in misspelt
    assert "config.toml:4: `memory_mb`" in negative
    assert misspelt in cli("list").stderr


@pytest.mark.parametrize(
    "text", ["content = off", 'content = "none"\n[workers]\nmin_confinement = "max"']
)
def test_what_cannot_be_read_fails_towards_privacy(read, text):
    config, problems = read(text)
    assert (config.content, config.workers.min_confinement) == ("off", "kernel")
    assert "line 1" in problems[0] or "config.toml:1:" in problems[0]


def test_a_table_that_is_no_table_fails_towards_safety_too(read):
    config, problems = read('journal = 365\n[[workers]]\nmin_confinement = "partial"')
    assert (config.journal.max_age_days, config.workers.min_confinement) == (1e6, "kernel")
    assert "config.toml:1: `journal`" in problems[0]
    assert "config.toml:2: `workers`" in problems[1]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ('content = "full"\n[otel]\n# content\ncontent = "full"', 4),
        ('content = "full"\notel = { content = "full" }', 2),
        ('content = "full"\notel.content = "full"', 2),
    ],
)
def test_a_name_that_two_tables_share_is_judged_in_its_own(read, project, text, line):
    config, [problem] = read(text)
    assert (config.content, config.otel.content) == ("full", False)
    assert f"config.toml:{line}: `content`" in problem
    with Runtime.load(project) as runtime:
        assert runtime.flush()


SOUND = {
    ("content", '"off"'),
    ("otel.endpoint", '""'),
    ("otel.endpoint", '"off"'),
    ("notify.desktop", "true"),
    ("notify.terminal", "true"),
    ("notify.urls", "[]"),
    ("otel.content", "true"),
    ("otel.identity", "true"),
}


def settings():
    for name, default in msgspec.to_builtins(Config()).items():
        yield name
        if isinstance(default, dict):
            yield from (f"{name}.{key}" for key in default)


@pytest.mark.parametrize("setting", list(settings()))
def test_any_value_for_any_setting_gives_a_config_that_fits_the_schema(read, setting):
    odd = ['""', '"off"', "true", "-1", "nan", "inf", "[]", "{ a = 1 }", "2026-01-01", "07:30:00"]
    for value in (*odd, "9" * 400, "9" * 5000):
        config, problems = read(f"{setting} = {value}")
        assert msgspec.convert(msgspec.to_builtins(config), Config) == config
        assert bool(problems) != ((setting, value) in SOUND), value[:20]


def test_a_newer_format_says_to_upgrade(read):
    assert "Upgrade" in read("version = 2")[1][0]
