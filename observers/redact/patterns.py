"""What secrets look like in text. All patterns are for lower-case ASCII.

A searching pattern begins with a literal, which the regex engine finds quickly, and decides
within `REACH` characters. Its last group that matched is the secret; with no group, all of it is.
"""

import re
from collections.abc import Iterable
from functools import cache, lru_cache

#: Every secret name holds one of these.
_NAME_FRAGMENTS = (
    *("pass", "pw", "secret", "token", "credential", "key"),
    *("auth", "cookie", "dsn", "jwt", "_pat"),
)

_OWNERS = (
    "api|access|secret|private|signing|encryption|master|account|auth|license|app|client|service"
    "|subscription|session|ssh|deploy|openai|anthropic|gemini|google|aws|azure|stripe|github|slack"
)
# These mean a secret wherever they stand in a name.
_STRONG = rf"password|passwd|passphrase|secret|(?:^|_)(?:{_OWNERS})_?keys?|apikey"
# These are common in code too, as in `token_stream`, so they count only at the end.
_WEAK = (
    r"token|credentials?|authorization|cookies?|passwords|secrets"
    r"|(?:^|_)(?:auth|dsn|jwt|pwd)|(?:^|_|db|root|bind)(?:pass|pw)"
)
_ANYWHERE = re.compile(rf"(?:{_STRONG})(?:_|\d*$)")
_AT_END = re.compile(rf"(?:{_WEAK})(?:_(?:value|string|b64|base64|prod|dev|old|new))?_?\d*$")
# A name in capitals is an environment variable and not code, so more words count in it.
_IN_CAPITALS = re.compile(rf"(?:{_WEAK})_|_(?:key|pat)$")
_HARMLESS = re.compile(
    r"_(?:count|type|file|path|dir|url|uri|name|names|length|limit|usage|size|ttl|expiry|enabled"
    r"|sock|host|port|region|user|prompt|policy)$|(?:primary|foreign|public|sort|partition)_key$"
)


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", name).lower()
    if name == "PWD" or _HARMLESS.search(words):
        return False
    patterns = (_ANYWHERE, _AT_END, _IN_CAPITALS) if name.isupper() else (_ANYWHERE, _AT_END)
    return any(pattern.search(words) for pattern in patterns)


REACH = 4096

# A well-known key's format, its prefix, and what follows that.
_TOKENS = (
    ("anthropic", "sk-", r"ant-[\w-]{12,}+"),
    ("openai", "sk-", r"(?:proj|svcacct|admin)-[\w-]{12,}+"),
    ("openrouter", "sk-", r"or-[\w-]{12,}+"),
    # Many providers issue keys with this prefix alone.
    (
        "sk",
        "sk-",
        r"(?!(?:ant|proj|svcacct|admin|or)-)(?:(?=[\w-]{0,40}\d)[\w-]{20,}+|[a-z]{32,}+)",
    ),
    ("stripe", "sk_", r"(?:live|test)_\w{16,}+"),
    ("stripe", "rk_", r"(?:live|test)_\w{16,}+"),
    ("webhook_secret", "whsec_", r"[\w+/=]{24,}+"),
    ("github", "gh", r"[pousr]_\w{20,}+"),
    ("github", "github_pat_", r"\w{22,}+"),
    ("gitlab", "glpat-", r"[\w.-]{20,}+"),
    ("aws", "akia", r"[a-z0-9]{16}\b"),
    ("aws", "asia", r"(?=[a-z]{0,15}\d)[a-z0-9]{16}\b"),
    ("google", "aiza", r"[\w-]{30,}+"),
    ("google", "ya29.", r"[\w.-]{20,}+"),
    ("google", "gocspx-", r"[\w-]{20,}+"),
    ("huggingface", "hf_", r"[a-z0-9]{30,}+"),
    ("npm", "npm_", r"[a-z0-9]{30,}+"),
    ("pypi", "pypi-", r"age[\w-]{30,}+"),
    ("groq", "gsk_", r"[a-z0-9]{30,}+"),
    ("xai", "xai-", r"[a-z0-9]{40,}+"),
    ("digitalocean", "dop_v1_", r"[a-f0-9]{40,}+"),
    ("sendgrid", "sg.", r"[\w-]{16,40}+\.[\w-]{30,}+"),
    ("age", "age-secret-key-", r"\w{40,}+"),
)
# These may be shorter than `SHORTEST_WORD`.
_SHORT_TOKENS = (
    ("slack", "xox", r"[abeoprs]-[\w-]{10,}+"),
    ("slack", "xapp-", r"\d-[\w-]{10,}+"),
)
#: A format's name, which is empty for a secret of no well-known format; a literal; and the rest.
_Rule = tuple[str, str, str]


def _starting_a_word(tokens: Iterable[_Rule]) -> list[_Rule]:
    return [(name, s, rf"(?<![a-z0-9]{re.escape(s)})(?:{rest})") for name, s, rest in tokens]


def _with_formats(rules: Iterable[_Rule]) -> list[tuple[bytes, str, str]]:
    return [(s.encode(), re.escape(s) + rest, name) for name, s, rest in rules]


def _searching(rules: Iterable[tuple[str, str]]) -> list[tuple[bytes, str]]:
    return [(start.encode(), re.escape(start) + rest) for start, rest in rules]


@cache
def compiled(pattern: str) -> re.Pattern[bytes]:
    """Compile a pattern at its first use. Most texts need none, and all take long to compile."""
    return re.compile(pattern.encode())


#: Well-known keys and tokens. Each begins with `SHORTEST_WORD` or more `WORD_CHARACTERS`.
WORDS = _with_formats(
    [
        *_starting_a_word(_TOKENS),
        ("jwt", "eyj", r"(?<![\w-]eyj)[\w-]{8,}+\.[\w-]{8,}+(?:\.[\w-]*+)?"),
        ("slack", "hooks.slack.com/services/", r"([\w/]{20,}+)"),
        ("discord", "/api/webhooks/", r"\d{1,30}/([\w-]{20,}+)"),
    ]
)
WORD_CHARACTERS, SHORTEST_WORD = b"abcdefghijklmnopqrstuvwxyz0123456789_-.+/=", 18
#: Secrets that are known by the words next to them, and the shorter tokens.
SHAPES = _with_formats(
    [
        *_starting_a_word(_SHORT_TOKENS),
        ("telegram", "/bot", r"\d{5,15}:([\w-]{20,}+)"),
        *(("", name, rf"""(?<=[?&]{name})([^\s&"']{{8,}}+)""") for name in ("key=", "sig=")),
        ("", "signature=", r"""([\w%+/=-]{20,}+)"""),
        ("", "bearer ", r"((?=[\w.~+/=-]{0,40}\d)[\w.~+/=-]{8,}+|[\w.~+/=-]{20,}+)"),
    ]
)
#: A key with this in it is made up, as in a manual. It is still redacted, but is not named.
PLACEHOLDER = r"example|placeholder|changeme|dummy|your[_-]|xxxxxx|0{12}|1234567890|abcdefgh"
PRIVATE_KEY = "private_key"
#: The names that an event's `secrets` may get.
FORMATS = frozenset({PRIVATE_KEY, *(name for *_, name in WORDS + SHAPES if name)})
#: Passwords and tokens that stand before the `@` of an address.
ADDRESSES = _searching(
    [
        ("://", r"""[^\s/:@"']{0,256}+:(?!\d{1,5}/|/)((?:(?!://)[^\s"']){1,200})@"""),
        ("://", r"([\w-]{20,512}+)@"),
    ]
)
# Go's MySQL addresses are known by what follows the password.
ADDRESSES += [
    (f"@{net}(".encode(), rf""":(?!//)([^\s:"']{{1,200}}?)@{net}\(""") for net in ("tcp", "unix")
]

_WORD = r"""["']?([^\s"'-][^\s"']*+)"""
_SQL_PASSWORD = (
    r"\s{1,40}(?:with\s\S{1,40}+\s{1,40})?by\s{1,40}"
    r"""(?:\\?'([^'\n]+?)\\?'|\\?"([^"\n]+?)\\?"|(\w{1,100}+);)"""
)
#: Options that take a password, each with what must stand shortly before it.
OPTIONS = [
    (start, pattern, tuple(command.encode() for command in commands))
    for rule, *commands in (
        (("-u", rf"(?<=\s-u)\s?[^\s:]{{1,100}}+:{_WORD}"), "curl"),
        (("--user", rf"[\s=][^\s:]{{1,100}}+:{_WORD}"), "curl"),
        (("-p", rf"(?<=\s-p){_WORD}"), "mysql", "mariadb"),
        (("-p", rf"(?<=\s-p)\s{_WORD}"), " login", "\nlogin", "sshpass"),
        (("-a", rf"(?<=\s-a)\s{_WORD}"), "redis-cli"),
        (("password ", _WORD), "machine "),
        (("password ", r"'([^'\n]++)"), "create ", "alter "),
        (("identified", _SQL_PASSWORD), "create ", "alter ", "grant "),
    )
    for start, pattern in _searching([rule])
]

_AFTER_NAME = (
    r"""[\\"'\]>]|[ \t]{0,40}+[:="']|\(\s{0,80}+\S{0,2}["']|\s++(?:value|\S++(?:\r?\n|$| +/[/*]))"""
)
#: The end of a name that may be given a value. Few words of prose or code get past these.
NAMES = _searching((needle, rf"[\w-]{{0,24}}+(?={_AFTER_NAME})") for needle in _NAME_FRAGMENTS)
FLAGS = _searching([("--", r"[a-z][\w-]{2,60}+(?=\s)")])

_QUOTE = r"""\\?["']"""
_QUOTED = (
    r"""[bfru$@]{0,2}(?:"{3}((?s:.){1,8000}?)"{3}|'{3}((?s:.){1,8000}?)'{3}"""
    r"""|\\"([^"\\\n]++)|"((?:[^"\\\n]|\\.)++)|'([^'\n]++))"""
    r"""|[\[({](\s{0,80}+["'][^\])}]{1,8000}+)"""
)
# A `&` or a `;` is part of the value, unless it ends the command or begins the next field.
_BARE = r"""([^\s"'&;=\\](?:[^\s"'&;]|[&;](?![\s&"']|$|[\w -]{1,30}=))*+)"""
_VALUE = f"(?:{_QUOTED}|{_BARE})"
_TYPE = r":[ ]?[\w\[\]|.& ]{1,40}+=(?=[ \t]?[bfru]{0,2}[\"'])"
_BLOCK = r"[|>][+-]?[ \t]*+\r?\n(?=([ \t]++))(\1[^\n]*+(?:\n\1[^\n]*+)*+)"
# On a line of its own, a value is quoted, or is one word with a digit: anything else is code.
_NEXT_LINE = (
    r"\\?\r?\n(?: {0,8}\d{1,7}[\t?])?[ \t]{0,80}+(?!\x22{3})"
    rf"(?:(?:{_QUOTED})(?!{_QUOTE} ?:)|((?=[^\s\d]{{0,80}}\d)[\w+/@!.-]{{8,}}+=*+)(?=\r?\n|$))"
)

# What follows a secret name.
ASSIGNED = (
    rf"(?:{_QUOTE})?\]?[ \t]{{0,40}}(?:{_TYPE}|:=|=>|=|:(?!:))[ \t]{{0,40}}"
    rf"(?:{_BLOCK}|{_NEXT_LINE}|{_VALUE})"
)
REST_OF_LINE = r"""[ \t]{0,40}:[ \t]{1,40}(?![|>\[({]|\S{1,60}+ =)([^\s"'][^\r\n"']*+)"""
HEADER = r"""[ \t]{0,40}:[ \t]{0,40}([^\s"'][^\r\n"']*+)"""
PAIRED = (
    rf"(?:{_QUOTE})?,?\s{{0,60}}(?:{_QUOTE})?value(?:{_QUOTE})? ?[:=] ?{_VALUE}"
    r"|>([^<\n]{1,2000}+)</"
)
NEXT_ARGUMENT = rf"""["'],\s{{0,80}}+(?:{_QUOTED})"""
FIRST_ARGUMENT = rf"\(\s{{0,80}}+(?:{_QUOTED})"
NEXT_STRING = rf"[ \t]{{1,40}}+(?:{_QUOTED})(?={_QUOTE};?[ \t\r]*+(?:\n|$))"
DEFINITION = rf"[ \t]{{1,40}}+(?:{_NEXT_LINE}|(?![01]\b){_VALUE})"
NEXT_WORD = rf"\s{{1,40}}(?!-){_VALUE}"

#: What may stand before the first word of a line: a bullet, a patch's sign, a line number.
MARGIN = r"(?:\S{1,80}:\d+:)?[\s\d?|+-]*+"
#: A method that takes a secret, such as `setPassword` or a builder's `apiKey`, unlike `getpass`.
SETTER = re.compile(
    r"(?:set|with).*|(?:api|access|secret|client|auth|bearer)?_?(?:password|token|secret|key)", re.I
)
