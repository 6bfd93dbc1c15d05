"""Finding skills and plugins, and reading what they declare. Nothing here runs their code."""
