import json
import random
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from observers.events import ALL, codec
from observers.redact import MARK, redact, redact_event, redact_text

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


@pytest.mark.parametrize(
    "before", ["a\\n", "a\\\\n", "\\t", "\x1b[32m", "\\033[1;32m", "\\u001b[0m", "%20", "\\u0022"]
)
def test_an_escape_or_a_colour_before_a_token_does_not_shield_it(before):
    for token in TOKENS:
        assert redact_text(f"{before}{token}\x1b[0m") == f"{before}{MARK}\x1b[0m"


@pytest.mark.parametrize("prefix", ["acme_", "zq-", "nv2_live_", "pplx-", "ACME_"])
def test_a_token_of_a_provider_that_has_no_rule_goes(prefix):
    choices = random.Random(prefix).choices
    bodies = ("".join(choices(string.ascii_letters + string.digits, k=40)) for _ in range(200))
    assert sum(redact_text(f"use {prefix}{body}.") == f"use {MARK}." for body in bodies) >= 196


def test_a_body_in_hexadecimal_goes_if_its_prefix_says_that_it_is_a_key():
    assert redact_text("shpat_" + "9fceb02d" * 4) == MARK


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
        "deploy --ADO-PAT {} now",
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
        'const apiKey =\n  "{}";',
        'API_KEY = \\\r\n    "{}"',
        '    11\tconst apiKey =\n    12\t  "{}";',
        "password:\n  {}\nuser: ann",
        '{{"password":\n  "{}"}}',
        '#define WIFI_PASSWORD "{}" // at home',
        "#  define\tAPI_KEY {}\r\n#endif",
        'db.setPassword("{}");',
        "client.set_api_key(\n    '{}')",
        'builder().apiKey("{0}").withToken("{0}")',
        '[db setPassword:@"{}"];',
        'os.getenv("API_KEY",\n    "{}")',
        '    storePassword "{}"',
        "    12\tpassword: {}",
        "a=1\\nMAPS_KEY={}",
        "\x1b[01;31mpassword\x1b[m\x1b[K={}",
        '\x1b[34m"token"\x1b[0m: \x1b[32m"{}"\x1b[0m',
        "next=%2Fx%3Ftoken%3D{}",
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
        'getpass("Type it") and get_secret("db") and expect_token("(")',
        "if not token:\n    return\nAPI_KEY=\nPORT=80808080",
        "#define HAVE_PASSWORD 1\n#define NO_TOKEN\n#include <a.h>",
        'credentials:\n  "user": "ann"',
        "grep -rl -- '-----BEGIN RSA PRIVATE KEY-----' . | xargs rm",
        "echo '-----BEGIN PRIVATE KEY-----'\nrm -rf /home/ann/Documents/taxes",
        "echo -----BEGIN PRIVATE KEY-----; rm x; echo -----END PRIVATE KEY-----",
        f"toolu_01{BODY[:22]} srvtoolu_{BODY} call_{BODY} toolu_vrtx_{BODY} chatcmpl-{BODY}",
        f"sha256-{BODY} build-9fceb02d0ae598e95dc970b74767f19372d61af8",
        "job-019e3293-eaed-75c1-ae74-5b96bc3076f0 job_019E3293-EAED-75C1-AE74-5B96BC3076F0",
        f"prt_{BODY[:26]} done\\ncall_{BODY}",
        'class Cookie:\n    """One."""',
        "rollout-2026-12-25T05-16-35-01a2aba1-2ae7-78b2-830f-909774bb1c2d.jsonl",
        "test_ParseHttp2HeadersWithInvalidUtf8Bytes",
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
        ("    12\tpassword: my long one", f"    12\tpassword: {MARK}"),
        ("app.yml:12:  password: my long one", f"app.yml:12:  password: {MARK}"),
        (f"\x1b[31mghp_\x1b[m{BODY}\x1b[K.", f"\x1b[31m{MARK}\x1b[K."),
        (f"echo '{PEM[:60]}' > k; rm -rf x", f"echo '{MARK}' > k; rm -rf x"),
        (json.dumps(PEM.replace("\n---", "\nAb==\r\n---")), f'"{MARK}"'),
        (PEM.replace("\n", " "), MARK),
        (PEM.replace("\n", "\nkey.pem:"), f"{PEM[:31]}\nkey.pem:{MARK}\nkey.pem:{PEM[-29:]}"),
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
        *("\\", "\\n", "ab_", "token(", PEM[:31], PEM[:60]),
        *(":" * 300 + " @tcp(", "alter identified by \\'"),
    ],
    ids=lambda unit: unit[-20:],
)
def test_a_megabyte_of_near_misses_still_ends(unit):
    assert redact_text(unit * (2**20 // len(unit)) + f'"\n\n{TOKENS[4]}').endswith(MARK)


@pytest.mark.parametrize("padding", [0, 100])
@pytest.mark.parametrize(("prefix", "length"), [("xoxb-", 10), ("xapp-1-", 10), ("sk-or-", 12)])
def test_the_shortest_well_known_tokens_are_found_in_a_text_of_any_length(padding, prefix, length):
    before, token = "so " * padding, prefix + BODY[:length]
    assert redact_text(f"{before}{token} too") == f"{before}[REDACTED] too"


@pytest.mark.parametrize("kind", ALL)
def test_of_all_the_fields_of_an_event_only_ids_are_left_as_they_are(kind):
    given = kind(**dict.fromkeys(kind.__struct_fields__, TOKENS[4]))
    shared = redact_event(codec.decode(kind, codec.encode(given))).to_dict()
    ids = {"event_id", "session_id", "host", "project", "turn_id", "agent_id", "call_id"}
    assert {name for name, value in shared.items() if BODY in json.dumps(value)} <= ids
