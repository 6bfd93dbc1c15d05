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
    ],
)
def test_ordinary_text_is_untouched(text):
    assert redact_text(text) is text


def test_values_under_secret_keys_go_at_any_depth():
    data = {
        "env": [{"Password": "a", "apiKey": 1234, "name": "kept", "input_tokens": 7}],
        "credentials": {"user": "b"},
        "argv": ["login", "--token", "c"],
        "headers": [["Authorization", "d"], {"name": "X-Api-Key", "value": "e"}],
        TOKENS[0]: "in a key",
    }
    assert redact(data) == {
        "env": [{"Password": MARK, "apiKey": MARK, "name": "kept", "input_tokens": 7}],
        "credentials": MARK,
        "argv": ["login", "--token", MARK],
        "headers": [["Authorization", MARK], {"name": "X-Api-Key", "value": MARK}],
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
    "unit", ["sk-", "eyJ", "://a:", "token", "key=", "curl ", 'pass="\\', "sg."]
)
def test_a_megabyte_of_near_misses_still_ends(unit):
    assert redact_text(unit * (2**20 // len(unit)) + f'"\n\n{TOKENS[4]}').endswith(MARK)
