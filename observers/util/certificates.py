"""The certificates that the user's variables name. Each library heeds only some of those."""

import os
import re
from contextlib import suppress
from pathlib import Path

from observers.util import files

VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----[\sA-Za-z0-9+/=]+-----END CERTIFICATE-----")
_MAX_BYTES = 16 << 20


def bundle() -> str:
    """Return those certificates and OpenSSL's defaults as PEM, or "" if no variable is set."""
    named = {name: os.environ[name] for name in VARIABLES if os.environ.get(name)}
    if not named:
        return ""
    import ssl

    default = ssl.get_default_verify_paths()
    places = {"SSL_CERT_FILE": default.openssl_cafile, "SSL_CERT_DIR": default.openssl_capath}
    found: list[bytes] = []
    for place in filter(None, os.pathsep.join((places | named).values()).split(os.pathsep)):
        # In a folder, OpenSSL reads only the names that `openssl rehash` gives.
        for file in Path(place).glob("????????.[0-9]") if os.path.isdir(place) else [Path(place)]:
            with suppress(OSError, ValueError):
                found += _PEM.findall(files.read_regular(file, _MAX_BYTES))
    return b"\n".join(dict.fromkeys(found)).decode()
