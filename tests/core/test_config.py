import pytest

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


def test_a_newer_format_says_to_upgrade(read):
    assert "Upgrade" in read("version = 2")[1][0]
