"""The opt-in filters. `registry.py` lists them."""
