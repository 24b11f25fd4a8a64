"""Raw corpora to shards. Only `runners` imports Beam."""
