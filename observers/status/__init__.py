"""What each live session is doing now.

The journal says what a session last did, in `doing`. The agent's process says whether it is still
there, and whether it runs a command that it had asked about, in `agents`. `board` joins the two.
Nothing here loads what is known of particular agents, which would double the command's time.
"""
