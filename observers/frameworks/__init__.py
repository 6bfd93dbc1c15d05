"""Adapters for Python agent frameworks: `pydantic_ai`, `langchain` and `openai_agents`.

Each is a module of its own, and needs the extra of the same name.
"""
