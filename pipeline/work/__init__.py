"""What the steps share: the descriptions that pass between them, and their files."""
