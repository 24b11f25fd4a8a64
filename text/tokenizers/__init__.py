"""The word tokenizers. `registry.py` lists them."""
