"""The steps of a job, as plain functions. `stages` gives their order."""
