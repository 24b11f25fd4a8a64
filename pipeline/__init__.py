"""Raw corpora to shards. Only `graph` and `runner` import Beam."""
