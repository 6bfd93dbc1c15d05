import msgspec

from observers.cli import needs, silence
from observers.cli.options import JsonOption, ProjectOption, find_project
from observers.cli.output import say, say_json, table, tell
from observers.journal.reader import Health
from observers.manifests.metadata import in_force, metadata_of
from observers.manifests.state import state_dir
from observers.redact import redact
from observers.runtime.survey import SkillStatus, Survey, survey
from observers.trust.approve import project_digest
from observers.trust.choices import settings_of
from observers.worker.supervisor import probe, shortfall

_COLOURS = {"active": "green", "invalid": "red", "denied": "red", "changed": "yellow"}


def command(project: ProjectOption = None, as_json: JsonOption = False) -> None:
    """Show each skill that declares events, and why it runs or not."""
    found = survey(find_project(project), review=True)
    health, warnings = silence.read_health(found.project)
    warnings = found.warnings + warnings
    confinement = None
    if any(map(_has_worker, found.statuses)):
        ready = probe(found.project)
        confinement = ready.level
        if refusal := shortfall(ready, found.config.workers):
            warnings.append(f"For each skill with code: {refusal}")
        elif ready.gaps:
            warnings.append(f"Confinement is {ready.level}: {'; '.join(ready.gaps)}")
    if as_json:
        _print_json(found, health, confinement, warnings)
    else:
        _print_text(found, health, confinement)
    for warning in warnings:
        tell(warning)
    if not as_json and silence.no_host_installed(found.project):
        say(f"\n{silence.NO_HOST}", "yellow")


def _has_worker(status: SkillStatus) -> bool:
    return status.skill.has_code and not status.skill.bundled


def _settings(found: Survey, status: SkillStatus) -> object:
    chosen = settings_of(found.store, status.identity)
    return redact(in_force(metadata_of(status.skill).settings, chosen))


def _print_json(
    found: Survey, health: dict[str, Health], confinement: str | None, warnings: list[str]
) -> None:
    skills = [
        {
            "name": s.skill.name,
            "kind": s.skill.kind,
            "scope": s.skill.scope,
            "path": str(s.skill.path),
            "plugin": s.skill.plugin_id,
            "state_dir": str(state_dir(s.skill, found.project.folders, move=False)),
            "description": s.skill.description,
            "hooks": s.skill.hook_names,
            "state": s.state,
            "reason": s.reason or None,
            "confinement": confinement if _has_worker(s) else None,
            "grants": msgspec.to_builtins(s.grants),
            "needs": msgspec.to_builtins(metadata_of(s.skill).needs),
            "dependencies": metadata_of(s.skill).dependencies,
            "settings": _settings(found, s),
            "unmet_needs": needs.unmet(s.skill, s.grants),
            "problems": msgspec.to_builtins(silence.problems_of(s.skill)),
            **msgspec.to_builtins(health.get(s.skill.label, Health())),
        }
        for s in found.statuses
    ]
    about = {
        "root": str(found.project.root),
        "trust": found.verdict.decision,
        "digest": project_digest(found.project, found.project_skills),
    }
    say_json({"project": about, "skills": skills, "warnings": warnings}, indent=2)


def _print_text(found: Survey, health: dict[str, Health], confinement: str | None) -> None:
    say(f"{found.project.root} is {found.verdict.decision}.\n", "bold")
    rows = []
    for s in found.statuses:
        code = confinement if _has_worker(s) else "bundled" if s.skill.has_code else "no code"
        name = s.skill.selector.partition(":")[2]
        name = f"{name} (plugin)" if s.skill.kind == "plugin" else name
        rows.append((name, s.skill.scope, s.state, code, ", ".join(s.skill.hook_names)))
    table(("SKILL", "SCOPE", "STATE", "CONFINEMENT", "EVENTS"), rows, _COLOURS)
    notes = []
    for s in found.statuses:
        if s.state not in ("active", "invalid"):
            notes.append(silence.explain(s))
        notes += map(silence.describe_problem, silence.problems_of(s.skill))
        if s.skill.package and s.winner.key != s.skill.key:
            continue  # It has the label of the copy that observes, and would seem to speak of that.
        if grants := silence.describe_grants(s.grants):
            notes.append(f"{s.skill.label} is allowed: {grants}")
        if unmet := needs.describe_unmet(s.skill, s.grants):
            notes.append(f"{s.skill.label} {unmet}")
    labels = {status.skill.label for status in found.statuses}
    for label, tally in health.items():
        if (label in labels or label.startswith("host:")) and (tally.failures or tally.dropped):
            notes += silence.describe_health(label, tally).rsplit("\n", 1)
    if notes:
        say()
    for note in notes:
        say(note)
