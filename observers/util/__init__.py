"""Small helpers that know nothing of events, skills or hosts."""
