"""Running a skill's code: in a confined process of its own, unless the skill is one of ours.

`runner` loads and calls a skill in either place, from its `sources` and with its `context`.
`skills`, `supervisor`, `process`, `policy`, `proof`, `connector` and `disk` run in the host, as do
`fleet` and `member`, which bound the workers and their threads, and `forker`, which starts the
`template`. That forks each worker, in which `child`, `confine`, `landlock`, `syscalls`, `probes`,
`importer`, `sockets`, `home`, `refusals` and `advice` run. They all speak the `protocol`.
"""
