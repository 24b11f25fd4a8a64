"""Cleaning and aligning the rows of a caller's own pipeline, as plain functions on batches."""
