"""Running a skill's code: in a confined process of its own, unless the skill is one of ours.

`runner` loads and calls a skill in either place, from its `sources` and with its `context`.
`skills`, `supervisor`, `process` and `policy` run in the host. `child`, `confine`, `syscalls`,
`importer` and `refusals` run in the worker. The two sides speak the `protocol`.
"""
