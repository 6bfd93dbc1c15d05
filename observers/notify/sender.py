"""The short-lived process that sends messages to one channel, and records any failure.

As a process, it can be held to a deadline, it loads no library into the host, and a host that
is ending need not wait for it.
"""

import os
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path

import msgspec

from observers.errors import ObserversError
from observers.notify import channels
from observers.notify.channels import Channel, note_failure, note_success
from observers.redact import redact_text
from observers.util import certificates, python

#: How long a channel may take over one message.
TIMEOUT_SECONDS = 20
#: A title and a text.
Message = tuple[str, str]


class _Delivery(msgspec.Struct):
    channel: Channel
    messages: list[Message]
    fault_file: bytes


def start(channel: Channel, messages: list[Message], fault_file: Path) -> "subprocess.Popen[bytes]":
    """Start a sender. It exits 0 once it has noted the outcome, good or bad."""
    # Not in arguments, where other users would see the text and the URL's token.
    with tempfile.TemporaryFile() as job:
        job.write(msgspec.json.encode(_Delivery(channel, messages, os.fsencode(fault_file))))
        job.seek(0)
        return subprocess.Popen(
            python.command("observers.notify.sender"),
            cwd=os.sep,
            stdin=job,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )


def _main() -> None:
    job = msgspec.json.decode(sys.stdin.buffer.read(), type=_Delivery)
    with ExitStack() as cleanup:
        if job.channel.kind == "service":
            _trust_named_certificates(cleanup)
        _send_all(job, cleanup)


def _trust_named_certificates(cleanup: ExitStack) -> None:
    """Apprise uses both requests and `ssl`. Each takes one file, from a variable of its own."""
    if trusted := certificates.bundle():
        file = Path(cleanup.enter_context(tempfile.TemporaryDirectory()), "trusted.pem")
        file.write_text(trusted, "ascii")
        os.environ["REQUESTS_CA_BUNDLE"] = os.environ["SSL_CERT_FILE"] = str(file)


def _send_all(job: _Delivery, cleanup: ExitStack) -> None:
    file = Path(os.fsdecode(job.fault_file))
    send = channels.send_to_desktop if job.channel.kind == "desktop" else channels.send_to_service
    for done, message in enumerate(job.messages):
        deadline = threading.Timer(
            TIMEOUT_SECONDS, _exit_on_timeout, (file, len(job.messages) - done, cleanup)
        )
        deadline.start()
        try:
            send(job.channel.address, *message)
        except Exception as error:
            cause = str(error) if isinstance(error, ObserversError | OSError) else repr(error)
            note_failure(file, redact_text(cause).rstrip(". "), 1)
        else:
            note_success(file)
        deadline.cancel()


def _exit_on_timeout(file: Path, lost: int, cleanup: ExitStack) -> None:
    note_failure(file, f"it did not answer within {TIMEOUT_SECONDS} s", lost)
    cleanup.close()
    os._exit(0)


if __name__ == "__main__":
    _main()
