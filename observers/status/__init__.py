"""What each live session is doing now.

`activity` reads from the journal what a session last did. `agents` checks whether the agent's
process is alive, and whether it runs a command that it had asked about. `board` joins the two.
`observers.hosts` is imported only when needed, since it would double the command's time.
"""
