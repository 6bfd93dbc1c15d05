"""Which skills of a survey this system would refuse to run, for want of confinement."""

from msgspec.structs import replace

from observers.runtime.survey import SkillStatus, Survey
from observers.worker.in_host import proof
from observers.worker.protocol import Confined


def with_refusals(found: Survey) -> tuple[Survey, Confined | None]:
    """Run the probes, if any skill has a worker. Return the survey with those skills `refused`."""
    if not any(status.skill.has_code and not status.skill.bundled for status in found.statuses):
        return found, None
    confined = proof.probe(found.project)

    def judged(status: SkillStatus) -> SkillStatus:
        if status.state != "active" or not proof.needs_confinement(status.skill, status.grants):
            return status
        reason = proof.refusal(status.skill, confined, found.config.workers)
        return replace(status, state="refused", reason=reason) if reason else status

    return replace(found, statuses=[judged(status) for status in found.statuses]), confined
