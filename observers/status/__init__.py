"""What each live session is doing now.

`activity` reads from the journal what a session last did. `board` joins that with what
`daemon.agents` knows: whether the agent's process is alive, and what it still runs.
`observers.hosts` is imported only when needed, since it would double the command's time.
"""
