"""The boxes of the graph, each as plain functions that know no runner.

A step takes one task, the job and the store, and yields its results. A function that yields pairs
of a key and a value feeds one that takes a key with all its values, in any order.
"""
