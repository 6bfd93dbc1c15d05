"""From an agent's hook to its project's runtime: the spool, the gate and the daemon."""
