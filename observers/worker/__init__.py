"""Running a skill's code: in a confined process of its own, unless the skill is one of ours.

`supervisor`, `process` and `policy` run in the host. `child`, `confine`, `syscalls`,
`importer` and `refusals` run in the worker. Both use `protocol` and `context`.
"""
