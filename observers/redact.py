"""Taking secrets out of data before it reaches the journal, a worker or an exporter.

Matching runs on a lower-case ASCII shadow of the text, one byte to a character. Each pattern
there begins with a literal, which the regex engine finds at the speed of `memchr`, and none
can backtrack without bound: the time is linear, and no one search holds the GIL for long.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, TypeVar

from msgspec.structs import replace

from observers.events import Event
from observers.values import FrozenDict, FrozenList

MARK = "[REDACTED]"
_E = TypeVar("_E", bound=Event)

# A prefix, and what follows it in a well-known key or token.
_TOKENS = {
    "sk-": r"(?:ant-|proj-|svcacct-|or-|admin-)[\w-]{12,}+"
    r"|(?=[\w-]{0,200}\d)[\w-]{20,}+|[a-z]{32,}+",
    "sk_": r"(?:live|test)_\w{16,}+",
    "rk_": r"(?:live|test)_\w{16,}+",
    "whsec_": r"[\w+/=]{24,}+",
    "gh": r"[pousr]_\w{20,}+",
    "github_pat_": r"\w{22,}+",
    "glpat-": r"[\w.-]{20,}+",
    "xox": r"[abeoprs]-[\w-]{10,}+",
    "xapp-": r"\d-[\w-]{10,}+",
    "akia": r"[a-z0-9]{16}\b",
    "asia": r"(?=[a-z]{0,15}\d)[a-z0-9]{16}\b",
    "aiza": r"[\w-]{30,}+",
    "ya29.": r"[\w.-]{20,}+",
    "gocspx-": r"[\w-]{20,}+",
    "hf_": r"[a-z0-9]{30,}+",
    "npm_": r"[a-z0-9]{30,}+",
    "pypi-": r"age[\w-]{30,}+",
    "gsk_": r"[a-z0-9]{30,}+",
    "xai-": r"[a-z0-9]{40,}+",
    "dop_v1_": r"[a-f0-9]{40,}+",
    "sg.": r"[\w-]{16,40}+\.[\w-]{30,}+",
    "age-secret-key-": r"\w{40,}+",
    "eyj": r"[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+",
}
# Every name that `_SECRET_NAME` matches holds one of these.
_NEEDLES = ("pass", "pwd", "secret", "token", "credential", "key", "auth", "cookie", "sig", "dsn")
_SECRET_NAME = re.compile(
    r"(?:password|passwd|passphrase|secret|token|credential|authorization|cookie|apikey"
    r"|(?:^|_)(?:pass|auth|dsn|passwords|secrets|credentials|cookies)|[a-z]_pwd|amz_signature"
    r"|(?:api|access|secret|private|signing|encryption|master|account|auth|license|app|client"
    r"|subscription|service|session|ssh|deploy)_?keys?)"
    r"(?:_(?:value|hash|base|string|b64|base64|prod|dev|test|old|new|\d+))?\d*$"
)
_VALUE = (
    r"""(?:\\"(?P<a>[^"\\\n]++)|"(?P<b>(?:[^"\\\n]|\\.)++)|'(?P<c>[^'\n]++)"""
    r"""|(?P<d>[^\s"'&;=\\][^\s"'&;]*+))"""
)
_ASSIGNMENT = re.compile(
    rf"""\\?["']?\]?[ \t]{{0,40}}(?::=|=>|=|:(?!:))[ \t]{{0,40}}{_VALUE}""".encode()
)
_FLAG_VALUE = re.compile(rf"[ \t]{{1,40}}(?!-){_VALUE}".encode())
_HEADER_VALUE = re.compile(rb"""[ \t]{0,40}:[ \t]{0,40}(?P<d>[^\s"'][^\r\n"']*+)""")
# The end of a name that is given a value, and a flag. Few words of prose or code get past these.
_NAMES = [
    (start.encode(), re.compile((start + rest).encode()))
    for start, rest in (
        *((needle, r"""[\w-]{0,24}+(?=\\?["']?]?[ \t]{0,40}+[:=])""") for needle in _NEEDLES),
        ("--", r"[a-z][\w-]{2,60}+(?=[ \t])"),
    )
]
_NAME_CHARACTERS = b"abcdefghijklmnopqrstuvwxyz0123456789_-"

# A literal, and a pattern that begins with it. The last group that matched is the secret.
_RULES = [
    (start.encode(), re.compile((re.escape(start) + rest).encode()))
    for start, rest in (
        ("://", r"""[^\s/:@"']{0,256}+:([^\s/"']{1,512})@"""),
        ("://", r"([\w-]{20,512}+)@"),
        ("hooks.slack.com/services/", r"([\w/]{20,}+)"),
        ("/api/webhooks/", r"\d{1,30}/([\w-]{20,}+)"),
        ("bearer ", r"((?=[\w.~+/=-]{0,200}\d)[\w.~+/=-]{8,}+|[\w.~+/=-]{20,}+)"),
        ("curl ", r"""[^\n]{0,300}?(?<= )(?:-u ?|--user[ =])["']?[^\s:]{1,100}+:([^\s"']++)"""),
        *(
            (start, rf"(?<![a-z0-9]{re.escape(start)})(?:{rest})")
            for start, rest in _TOKENS.items()
            if start != "eyj"
        ),
        ("eyj", rf"(?<![\w-]eyj){_TOKENS['eyj']}"),
        # A key that was cut short has no last line.
        (
            "-----begin",
            r"[a-z0-9 ]{0,30}private key[a-z ]{0,10}-----(?s:.*?-----end[a-z0-9 ]{0,50}-----|.*)",
        ),
    )
]
_HINT = re.compile(
    "|".join([*_NEEDLES, "gh[pousr]_", *(re.escape(s.decode()) for s, _ in _RULES if s != b"gh")])
)


def redact_event(event: _E) -> _E:
    """Return a read-only event without its secrets: the same one, if it has none."""
    changes = {}
    for name in event.__struct_fields__[len(Event.__struct_fields__) :]:
        value = getattr(event, name)
        if value and name != "call_id" and (clean := redact(value)) is not value:
            changes[name] = clean
    return replace(event, **changes) if changes else event


def redact(value: Any) -> Any:
    """Return JSON data without its secrets: the same object, if it has none."""
    if type(value) is str:
        return redact_text(value)
    if isinstance(value, dict):
        pairs = {
            redact_text(key): MARK if _hides(key, item) else redact(item)
            for key, item in value.items()
        }
        if "value" in pairs and _hides(pairs.get("name") or pairs.get("key"), pairs["value"]):
            pairs["value"] = MARK
        return value if pairs == value else FrozenDict(pairs)
    if isinstance(value, list):
        items = [redact(item) for item in value]
        for index, name in enumerate(value[:-1]):
            # An argument vector, or a header as a pair.
            if type(name) is str and (name[:2] == "--" or len(value) == 2):
                items[index + 1] = MARK if _hides(name, items[index + 1]) else items[index + 1]
        return value if items == value else FrozenList(items)
    return value


def redact_text(text: str) -> str:
    """Return `text` with each secret replaced by `MARK`: the same object, if it has none."""
    if len(text) < 6 or (len(text) < 200 and not _may_hold_secret(text)):
        return text
    original = text.encode("ascii", "replace")
    pieces, done = [], 0
    for start, end in sorted(_secrets(original, original.lower())):
        if start >= done:
            pieces += [text[done:start], MARK]
        done = max(done, end)
    return "".join([*pieces, text[done:]]) if pieces else text


@lru_cache(maxsize=4096)
def _may_hold_secret(short: str) -> bool:
    return _HINT.search(short.lower()) is not None


def _hides(key: object, value: object) -> bool:
    """Say whether `value` is a secret because of the key that it stands under."""
    if type(key) is not str or len(key) > 100 or not _is_secret_name(key):
        return False
    return not (value is None or value == "" or isinstance(value, bool))


@lru_cache(maxsize=4096)
def _is_secret_name(name: str) -> bool:
    if name.isupper() and name.endswith("_KEY"):
        return True
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", name).lower()
    return _SECRET_NAME.search(words) is not None


def _secrets(original: bytes, shadow: bytes) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each secret. They may overlap."""
    for start, pattern in _RULES:
        if start in shadow:
            for match in pattern.finditer(shadow):
                yield match.span(match.lastindex or 0)
    for start, pattern in _NAMES:
        if start in shadow:
            yield from _named_values(pattern, original, shadow)


def _named_values(
    pattern: re.Pattern[bytes], original: bytes, shadow: bytes
) -> Iterator[tuple[int, int]]:
    """Yield the value of each `NAME=value`, `Name: value` or `--name value` with a secret name."""
    position = 0
    while found := pattern.search(shadow, position):
        start, position = found.span()
        before = shadow[max(start - 60, 0) : start]
        name = original[start - len(before) + len(before.rstrip(_NAME_CHARACTERS)) : position]
        if not _is_secret_name(name.decode()):
            continue
        is_header = name.lower().endswith((b"authorization", b"cookie"))
        match = (
            (_HEADER_VALUE.match(shadow, position) if is_header else None)
            or _ASSIGNMENT.match(shadow, position)
            or (_FLAG_VALUE.match(shadow, position) if name.startswith(b"--") else None)
        )
        if match:
            yield match.span(match.lastgroup or 0)
            position = match.end()
