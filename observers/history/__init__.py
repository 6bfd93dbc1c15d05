"""The past: importing what agents and colleagues have kept, and adding up what it cost."""
