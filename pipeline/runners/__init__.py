"""Where the graph runs, and nothing about what it does."""
