"""`cemat demo`: a generated corpus, and the real commands run on it."""
