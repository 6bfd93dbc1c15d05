"""The user's own certificate authority, for the daemon's traces and notifications."""

import json
import ssl
import subprocess

import pytest
import trustme

from observers.util import certificates
from tests.notify.receiver import Receiver as Service
from tests.otel.receiver import Receiver as Collector
from tests.support import wait_until, write_config, write_skill

# Apprise imports a module that Python 3.11 and 3.12 deprecate.
pytestmark = pytest.mark.filterwarnings("ignore:.imghdr.:DeprecationWarning")

PARROT = "def observe(event, skill):\n    skill.notify(event.prompt)\n"


@pytest.fixture
def authority(monkeypatch):
    for name in certificates.VARIABLES:
        monkeypatch.delenv(name, raising=False)
    return trustme.CA()


@pytest.fixture
def servers(authority, live):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with Collector(context) as collector, Service(tls=context) as service:
        notify = f"[notify]\ndesktop = false\nurls = {json.dumps([service.url])}\n"
        write_config(live.home, f'[otel]\nendpoint = "{collector.url}"\n{notify}')
        write_skill(live.home, "parrot", "BeforeConversationTurn", PARROT)
        live.install()
        yield collector, service


def work(live, variables):
    live.send("UserPromptSubmit", prompt="hello", env=variables)
    live.send("Stop", env=variables)


@pytest.mark.parametrize("name", certificates.VARIABLES)
def test_a_variable_reaches_live_export_and_notifications(name, authority, servers, live, tmp_path):
    collector, service = servers
    place = tmp_path / "certificates/ours.pem"
    place.parent.mkdir()
    authority.cert_pem.write_to_path(place)
    if name == "SSL_CERT_DIR":
        place = place.parent
        subprocess.run(["openssl", "rehash", place], check=True)
    work(live, {name: str(place)})
    assert wait_until(lambda: service.texts) == ["hello"]
    assert wait_until(lambda: collector.names) == ["invoke_agent claude-code"]


@pytest.mark.parametrize("whose", ["another authority's", "the project's"])
def test_a_server_that_the_user_does_not_trust_gets_nothing(whose, authority, servers, live):
    collector, service = servers
    if whose == "the project's":
        file = live.project / "ca.pem"
    else:
        file, authority = live.home / "ca.pem", trustme.CA()
    authority.cert_pem.write_to_path(file)
    work(live, dict.fromkeys(certificates.VARIABLES, str(file)))

    def have_both_failed():
        said = " ".join(finding["message"] for finding in live.doctor()["findings"])
        return "CERTIFICATE_VERIFY_FAILED" in said and "URL 1 of `notify.urls`" in said

    wait_until(have_both_failed)
    assert (collector.requests, service.bodies) == ([], [])
