import json
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from observers.redact import MARK, redact, redact_text

# Built from parts, so that no scanner takes this file for a leak.
BODY = "Ab3dEf6hIj9kLm2nOp5qRs8tUv1wXy4zAb3dEf6hIj9k"
TOKENS = [
    *(prefix + BODY for prefix in ("sk-", "sk-ant-api03-", "sk-proj-", "sk_live_", "ghp_", "hf_")),
    *(prefix + BODY for prefix in ("github_pat_", "glpat-", "xoxb-", "AIza", "npm_", "ya29.")),
    "AKIA" + "IOSFODNN7EXAMPLE",
    f"eyJ{BODY}.eyJ{BODY}.{BODY}",
]
PEM = f"-----BEGIN RSA {'PRIVATE'} KEY-----\n{BODY}\n-----END RSA {'PRIVATE'} KEY-----"


@pytest.mark.parametrize("secret", [*TOKENS, PEM])
def test_well_known_formats_are_removed_whole(secret):
    assert redact_text(f"before {secret} after") == f"before {MARK} after"


def test_a_private_key_that_was_cut_short_is_removed():
    assert redact_text("key:\n" + PEM[:60]) == f"key:\n{MARK}"


@pytest.mark.parametrize(
    "template",
    [
        "postgres://ann:{}@db/app",
        "redis://:{}@cache",
        "https://host/x?access_token={}&page=2",
        "curl -H 'Authorization: {}' host",
        "curl -u ann:{} host",
        "Cookie: {}\nAccept: text",
        "X-Api-Key: {}",
        "export DB_PASSWORD={} && run",
        "PGPASSWORD='{}' psql",
        "STRIPE_KEY={}",
        "aws_secret_access_key = {}",
        '{{"clientSecret": "{}", "id": 1}}',
        '"{{\\"token\\": \\"{}\\"}}"',
        "mysql --password {} app",
        "postgres://ann:{}@db/app?x=a/b",
        "https://blob/x?sv=1&sig={}&se=2",
        "https://maps/x?key={}",
        "Server=db;Pwd={};User Id=ann",
        "DB_PASSWORD_PRODUCTION={}",
        "TOKEN_GITHUB={0} GITHUB_PAT={0} DBPASS={0}",
        "stripeKey: {}",
        "    client-key-data: {}\n    server: x",
        'API_KEY: str = "{}"',
        'const apiKey: string = "{}";',
        'password = b"{}"',
        'password = """{}"""',
        "TOKEN=$'{}'",
        "- name: DB_PASSWORD\n  value: {}\n",
        '{{"name": "DB_PASSWORD", "value": "{}"}}',
        "<password>{}</password>",
        "machine host login ann password {}",
        'os.getenv("API_KEY", "{}")',
        "ENV API_KEY {}\nRUN make",
        "CREATE USER ann PASSWORD '{}';",
        "CREATE USER 'ann'@'%' IDENTIFIED BY '{}';",
        "ALTER USER ann IDENTIFIED WITH caching_sha2_password BY '{}'",
        'mysql -e "GRANT ALL ON app.* TO ann IDENTIFIED BY \\"{}\\""',
        "create user ann\n  identified by {};",
        "DB_PW={0} adminPw={0} rootpw={0}",
        'sql.Open("mysql", "ann:{}@tcp(db:3306)/app")',
        "mysql://ann:{}@unix(/run/mysql.sock)/app",
        "mysql -u root -p{} app",
        "docker login -u ann -p {} registry",
        "aws configure set aws_secret_access_key {}",
        "curl host \\\n  -u ann:{}",
        "caf\u00e9 \u0130 token={} \u4e2d",
    ],
)
def test_a_credential_goes_and_the_text_around_it_stays(template):
    assert redact_text(template.format("hunter2x")) == template.format(MARK)


@pytest.mark.parametrize(
    "text",
    [
        "git log --author=ann --max-count 3",
        "max_tokens=100 tokens: 12 sort_key=name PWD=/srv",
        "https://example.com:8080/a@b ssh://git@example.com/x",
        "task-runner-with-a-long-name-12345 and risk-assessment-for-the-year-2026",
        "if token == expected: return Token::new()",
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "the bearer of bad news",
        "PASS: test_login",
        "create a row, identified by its name",
        "upward=1 stopwatch: 3 root@tcp(db:3306)/app",
        "mkdir -p build && sort -u a:b && ls -a src",
        "token_count = 3; TOKEN_FILE=/run/t; PRIMARY_KEY=id; password_length: 12",
        "Enter your password\nand press the key twice",
    ],
)
def test_ordinary_text_is_untouched(text):
    assert redact_text(text) is text


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("PASSWORD=ab&cd;ef next", f"PASSWORD={MARK} next"),
        ("db://ann:ab/cd@host", f"db://ann:{MARK}@host"),
        ("password: my long one\nuser: ann", f"password: {MARK}\nuser: ann"),
        ("password: |\n  one\n  two\nuser: ann", f"password: |\n{MARK}\nuser: ann"),
        ('API_KEYS=["one", "two"] next', f"API_KEYS=[{MARK}] next"),
        ('secret_key = (\n  "one")', f"secret_key = ({MARK})"),
    ],
)
def test_a_value_goes_whole(text, left):
    assert redact_text(text) == left


def test_a_secret_that_is_spread_over_a_list_goes():
    patch = [" kept", *(f"+{line}" for line in PEM.split("\n")), "", " kept"]
    assert redact(patch) == [" kept", f"+{MARK}", MARK, MARK, "", " kept"]
    assert redact(["curl", "-u", "ann:pw", 3, "url"]) == ["curl", "-u", f"ann:{MARK}", 3, "url"]


@pytest.mark.parametrize("secret", [TOKENS[4], TOKENS[-1] + "a" * 30_000, PEM], ids=range(3))
def test_a_secret_at_the_edge_of_a_search_window_goes(secret):
    for offset in (*range(16_370, 16_390), *range(20_470, 20_490)):
        assert redact_text(" " * offset + secret + " end").strip() == f"{MARK} end"


def test_values_under_secret_keys_go_at_any_depth():
    data = {
        "env": [{"Password": "a", "apiKey": 1234, "name": "kept", "input_tokens": 7}],
        "credentials": {"user": "b"},
        "argv": ["login", "--token", "c"],
        "headers": [["Authorization", "d"], {"Name": "X-Api-Key", "Value": "e"}],
        TOKENS[0]: "in a key",
    }
    assert redact(data) == {
        "env": [{"Password": MARK, "apiKey": MARK, "name": "kept", "input_tokens": 7}],
        "credentials": MARK,
        "argv": ["login", "--token", MARK],
        "headers": [["Authorization", MARK], {"Name": "X-Api-Key", "Value": MARK}],
        MARK: "in a key",
    }


@given(
    st.sampled_from(TOKENS), st.text(max_size=300), st.text(max_size=30), st.lists(st.booleans())
)
def test_no_token_survives_wherever_it_stands(token, before, after, nesting):
    value = f"{before} {token} {after}"
    for as_list in nesting[:20]:
        value = [value] if as_list else {"field": value}
    assert token[-12:] not in json.dumps(redact(value))


@given(st.text(string.digits + " .,/\n\u00e9\u4e2d", max_size=400))
def test_text_that_cannot_hold_a_secret_is_kept(text):
    assert redact_text(text) == text


@pytest.mark.parametrize(
    "unit",
    [
        *("sk-", "eyJ", "://a:", "token", "key=", "curl ", 'pass="\\', "sg."),
        *(":" * 300 + " @tcp(", "alter identified by \\'"),
    ],
    ids=lambda unit: unit[-20:],
)
def test_a_megabyte_of_near_misses_still_ends(unit):
    assert redact_text(unit * (2**20 // len(unit)) + f'"\n\n{TOKENS[4]}').endswith(MARK)
