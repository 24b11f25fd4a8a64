"""From shards to clean batches."""
