"""The subword models. `registry.py` lists them."""
