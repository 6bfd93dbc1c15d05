"""Which names say that their value is a secret."""

import re
from functools import lru_cache

#: Every secret name holds one of these.
NEEDLES = (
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
# An environment variable's name is no word of code, so more is taken at face value.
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
