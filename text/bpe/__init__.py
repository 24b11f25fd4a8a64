"""Byte-pair encoding, as subword-nmt does it."""
