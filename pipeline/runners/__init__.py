"""The Beam graph, and the ways to run it."""
