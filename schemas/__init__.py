"""The contract between the stages: what is on disk, and how it is opened and checked."""
