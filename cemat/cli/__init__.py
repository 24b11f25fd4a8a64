"""The commands. Heavy libraries are imported inside them, so that `--help` is quick."""
