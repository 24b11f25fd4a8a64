"""The words that stand in a model's input for things to copy, such as a URL."""

STAND_INS = tuple(f"X{digit}" for digit in range(1, 10))
