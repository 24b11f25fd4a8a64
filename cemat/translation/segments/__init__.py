"""From real text to the plain sentences that a model knows, and back. All of it is pure."""
