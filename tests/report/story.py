"""Events with chosen times, and a working session made of them, for tests and the screenshot."""

from datetime import UTC, datetime, timedelta
from itertools import count

from observers import Runtime
from observers import events as e

START = datetime(2026, 3, 2, 9, 30, tzinfo=UTC)
SONNET, HAIKU = "claude-sonnet-4-5", "claude-haiku-4-5"
_calls = count()


def at(seconds):
    return START + timedelta(seconds=seconds)


def journal(project, events, **options):
    """Send events through a real runtime with the system skills, as one run of a host."""
    with Runtime.load(project, **options) as runtime:
        for number, event in enumerate(events, 1):
            runtime.emit(event)
            if number % 2000 == 0:
                assert runtime.flush(120)
        assert runtime.flush(120)


def call(name, start=0.0, seconds=1.0, *, error=None, session="s1", result=None, **fields):
    """Return the events of one tool call. Keywords that no event has are its arguments."""
    ids = {key: fields.pop(key) for key in ("turn_id", "agent_id", "host") if key in fields}
    status = fields.pop("status", "error" if error else "ok")
    about = {"tool_name": name, "call_id": f"call-{next(_calls)}", "arguments": fields}
    about |= {"session_id": session, "tool_kind": "shell" if name == "Bash" else None, **ids}
    end = {"timestamp": at(start + seconds), "error": error, **about}
    return [
        e.BeforeToolExecution(timestamp=at(start), **about),
        e.AfterToolExecution(status=status, duration_ms=seconds * 1000, result=result, **end),
        *[e.ToolError(**end)] * (status == "error"),
    ]


class Story:
    """Writes a session from start to end, keeping the time and the size of the context."""

    def __init__(self, session, start=0.0):
        self.session, self.now, self.context, self.turn = session, start, 14_000, None
        self.events = []

    def add(self, kind, **fields):
        ids = {"session_id": self.session, "turn_id": self.turn}
        self.events.append(kind(timestamp=at(self.now), **ids, **fields))

    def think(self, seconds, output, model=SONNET, **fields):
        self.now += seconds
        self.add(
            e.AfterModelCall,
            model=model,
            provider="anthropic",
            duration_ms=seconds * 1000,
            input_tokens=self.context + 1900,
            cache_read_tokens=self.context,
            cache_write_tokens=1800,
            output_tokens=output,
            **fields,
        )
        self.context += 1900 + output

    def use(self, *calls, **ids):
        """Run calls, each `(name, seconds, fields)`, in parallel."""
        for number, (name, seconds, fields) in enumerate(calls):
            about = {"session": self.session, "turn_id": self.turn, **ids, **fields}
            self.events += call(name, self.now + 0.01 + number * 0.05, seconds, **about)
        self.now += max(seconds for _, seconds, _ in calls) + 0.05 * len(calls)

    def edit(self, path):
        self.use(("Edit", 0.3, {"file_path": path}))
        self.add(e.AfterFileEdit, path=path, tool_name="Edit")

    def ask(self, prompt, pause=40):
        self.now += pause
        self.turn, self.asked = f"{self.session}-{len(self.events)}", self.now
        self.add(e.BeforeConversationTurn, prompt=prompt)

    def answer(self, response):
        self.think(2.4, 260)
        took = (self.now - self.asked) * 1000
        self.add(e.AfterConversationTurn, response=response, duration_ms=took)
        self.turn = None


def working_session(session="fix-checkout", start=0.0):
    """An agent fixes a test, is refused a push, compacts, and writes a release note."""
    s, tests = Story(session, start), {"command": "pytest tests/test_cart.py -q"}
    s.add(e.SessionStart, reason="startup")
    s.ask("The checkout total is a cent off with coupons. Find out why and fix it.", pause=2)
    s.think(3.1, 210)
    s.use(
        ("Grep", 1.2, {"pattern": "def apply_coupon"}),
        ("Read", 0.5, {"file_path": "shop/cart.py"}),
        ("Bash", 5.8, {**tests, "error": "FAILED test_coupon_total\nassert 17.98 == 17.99"}),
    )
    s.think(4.2, 380)
    helper, began = {"agent_id": "explore-1"}, s.now
    s.add(
        e.BeforeSubAgentExecution, name="Explore", prompt="Where else is money rounded?", **helper
    )
    s.think(1.6, 140, HAIKU, **helper)
    s.use(
        ("Grep", 1.9, {"pattern": r"round\("}),
        ("WebFetch", 3.4, {"url": "https://docs.python.org/3/library/decimal.html"}),
        **helper,
    )
    s.think(2.0, 420, HAIKU, **helper)
    s.add(e.AfterSubAgentExecution, name="Explore", duration_ms=(s.now - began) * 1000, **helper)
    s.think(5.5, 940)
    s.use(("Edit", 0.3, {"file_path": "shop/cart.py"}))
    s.use(("Bash", 5.1, {**tests, "result": "14 passed in 4.61s"}))
    push = {"command": "git push --force origin main"}
    refusal = {"tool_name": "Bash", "arguments": push, "reason": "No force pushes to main."}
    s.add(e.PermissionResolved, decision="denied", **refusal)
    s.use(("Bash", 0, {**push, "status": "denied", "error": refusal["reason"]}))
    s.add(e.BeforeCompaction, trigger="auto", tokens_before=s.context)
    s.now += 4.4
    s.add(e.AfterCompaction, trigger="auto", tokens_after=16_000, duration_ms=4400)
    s.context = 16_000
    s.answer("The discount was rounded before tax. Totals now use Decimal and round once.")
    s.add(e.AfterCheckpoint, quality_score=72)
    s.ask("Do the same for invoices, and run everything.")
    for path in ("shop/invoice.py", "shop/tax.py", "tests/test_invoice.py"):
        s.think(2.6, 180)
        s.use(("Read", 0.4, {"file_path": path}), ("Grep", 0.9, {"pattern": "float"}))
        s.think(6.3, 1100)
        s.edit(path)
    s.use(("Bash", 21.5, {"command": "pytest -q"}), ("Bash", 8.2, {"command": "mypy shop"}))
    s.answer("Invoices round the same way now. All 212 tests pass.")
    s.ask("Write the release note and commit.", pause=600)
    s.think(2.2, 90)
    s.add(e.SkillInvoked, name="release-notes")
    s.think(7.4, 1350)
    s.edit("CHANGELOG.md")
    commit = {"command": "git commit -am 'Round money once'"}
    s.add(e.PermissionRequested, tool_name="Bash", arguments=commit)
    s.add(e.PermissionResolved, tool_name="Bash", arguments=commit, decision="allowed")
    s.use(("Bash", 1.4, commit))
    s.answer("Committed.")
    s.add(e.AfterCheckpoint, quality_score=91)
    s.add(e.SessionEnd, reason="exit")
    return sorted(s.events, key=lambda event: event.timestamp)
