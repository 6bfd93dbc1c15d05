"""OpenCode. Its skills are found, though it cannot be observed."""

from observers.hosts.host import SkillFolders

SKILLS = SkillFolders(project=".opencode/skills", user=".config/opencode/skills")
