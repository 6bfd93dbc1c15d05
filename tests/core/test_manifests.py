import pytest
from hypothesis import given
from hypothesis import strategies as st

from observers import events
from observers.manifests.discover import Discovery
from observers.manifests.parse import parse_manifest
from observers.paths import Folders, Project
from tests.support import FIXTURES

BOTH = (events.BeforeToolExecution, events.AfterToolExecution)
CLEAN = (
    "---\nname: pot\ndescription: Caf\u00e9.\nruntime_hooks: tool:before, tool:after\n---\nBody\n"
)
INVALID = {"no-closing-fence": 1, "heading-on-fence": 5, "duplicate-key": 5}
WARNED = {
    "not-utf8": 1,
    "comment-first": 1,
    "unquoted-colon": 3,
    "file-name-case": 1,
    "tab-indent": 5,
}


def parse(frontmatter):
    return parse_manifest(f"---\n{frontmatter}\n---\n".encode(), "folder")


@pytest.mark.parametrize("case", sorted((FIXTURES / "manifests").iterdir()), ids=lambda p: p.name)
def test_files_as_people_save_them(case, project):
    discovery = Discovery(Project.find(project, Folders.find()))
    discovery.search(case, "project")
    [skill] = discovery.skills
    line = (INVALID | WARNED).get(case.name)
    assert [problem.line for problem in skill.problems] == ([line] if line else [])
    assert skill.valid == (case.name not in INVALID)
    assert skill.hooks == (BOTH if skill.valid else ())
    assert skill.name == ("0755" if case.name == "numeric-name" else "teapot")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\r\r\n"])
def test_encodings_and_line_ends_change_nothing(encoding, newline):
    saved = CLEAN.replace("\n", newline).encode(encoding)
    assert parse_manifest(saved, "x") == parse_manifest(CLEAN.encode(), "x")


@given(
    key=st.sampled_from(["runtime_hooks", "runtime-hooks", "runtimeHooks", "Runtime_Hooks"]),
    kinds=st.lists(st.sampled_from(events.ALL), min_size=1, max_size=6),
    case=st.sampled_from([str, str.lower, str.upper]),
    layout=st.sampled_from(
        [
            *((" ", separator, end) for separator in (",", "; ", " ") for end in ("", ",")),
            (" [", ", ", "]"),
            (' "', ", ", '"  # why'),
            ("\n    - ", "\n    - ", ""),
            (" |\n    ", "\n    ", ""),
            ("\n    ", ",\n    ", ""),
        ]
    ),
    parent=st.sampled_from(["", "metadata:\n  "]),
    other=st.sampled_from(["", "a: b: c", "a: [b", "a: *bold*", "a: @b", "a: !x y", "a: \x01"]),
)
def test_every_spelling_of_a_declaration_means_the_same(key, kinds, case, layout, parent, other):
    start, separator, end = layout
    names = separator.join(case(kind.__name__) for kind in kinds)
    manifest = parse(f"{other}\n{parent}{key}:{start}{names}{end}")
    assert manifest.hooks == tuple(dict.fromkeys(kinds))
    assert all(problem.severity == "warning" for problem in manifest.problems)
    assert other or not manifest.problems


@given(st.text(":-[]{}&*!|>'\"%@`#?, \t\n\\ab\0\x85\u2028", max_size=60), st.binary(max_size=8))
def test_a_mention_is_never_passed_over_in_silence(noise, junk):
    half = len(noise) // 2
    source = f"---\n{noise[:half]}\nruntime_hooks: SessionStart\n{noise[half:]}\n---\n"
    manifest = parse_manifest(source.encode() + junk, "x")
    assert manifest.hooks == (events.SessionStart,) or manifest.problems


@pytest.mark.parametrize("name", ["no", "null", "1.10", "2026-01-01", "0x1F", "~"])
def test_a_name_is_never_retyped(name):
    assert parse(f"name: {name}\nruntime_hooks: SessionEnd").name == name


def test_the_folder_names_a_skill_without_a_name():
    manifest = parse("runtime_hooks: SessionEnd")
    assert (manifest.name, manifest.description, manifest.problems) == ("folder", "", ())


def test_an_unknown_event_is_ignored_with_the_nearest_name():
    manifest = parse("\nname: x\nruntime_hooks: AfterToolExecutoin, SessionEnd")
    [problem] = manifest.problems
    assert manifest.hooks == (events.SessionEnd,)
    assert (problem.line, problem.severity) == (4, "warning")
    assert "Did you mean AfterToolExecution?" in problem.message


def test_a_hosts_own_hook_name_gets_ours_as_the_hint():
    assert (
        "Did you mean BeforeToolExecution?"
        in parse("runtime_hooks: PreToolUse").problems[0].message
    )


@pytest.mark.parametrize(
    ("frontmatter", "cause"),
    [
        ("runtime_hooks: SessionEnd\nx: " + "a" * 66_000, "64 KiB"),
        ("runtime_hooks: SessionEnd\nx: " + "[" * 30_000, "depth limit of 32"),
        ("a: &a [x, x]\nb: [*a, *a]\nruntime_hooks: SessionEnd", "alias"),
        ("runtime_hooks:\n  SessionEnd: true", "event names"),
        ("hooks:\n  runtime_hooks: SessionEnd", "top level"),
        ("runtime_hook: SessionEnd", "declares nothing"),
        ("name: x\n---\nruntime_hooks: SessionEnd", "between the two"),
        ("runtime_hooks: AppCrash\nmetadata:\n  runtime_hooks: SessionEnd", "duplicate of line 2"),
    ],
    ids=range(8),
)
def test_what_cannot_be_used_is_invalid_with_the_reason(frontmatter, cause):
    manifest = parse(frontmatter)
    assert manifest.hooks == ()
    assert manifest.problems[-1].severity == "error"
    assert cause in manifest.problems[-1].message


@pytest.mark.parametrize("before", ["", "\n \n", "\n<!-- a\n---\nb -->\n"])
def test_lines_are_counted_from_the_top_of_the_file(before):
    source = f"{before}---\n\nruntime_hooks: Nonsense\n---\n"
    problems = parse_manifest(source.encode(), "x").problems
    assert problems[-1].line == before.count("\n") + 3
    assert len(problems) == (2 if before.strip() else 1)


def test_a_replacement_character_in_a_utf8_file_is_no_fault():
    assert parse("description: \ufffd\nruntime_hooks: SessionEnd").problems == ()


def test_an_example_in_the_body_declares_nothing():
    source = "---\nname: guide\n---\nWrite:\n```\n---\nruntime_hooks: SessionEnd\n---\n```\n"
    manifest = parse_manifest(source.encode(), "x")
    assert manifest.hooks == ()
    assert [(p.line, p.severity) for p in manifest.problems] == [(7, "note")]


def test_a_broken_file_that_does_not_mention_us_is_not_our_business():
    assert parse_manifest(b"---\nname: [\xff runtime hook", "x") is None
