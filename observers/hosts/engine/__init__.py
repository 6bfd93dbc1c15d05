"""What all agents share: translating payloads and transcripts, and installing hooks."""
