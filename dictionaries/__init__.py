"""Bilingual word lists, the multilingual lexicon made of them, and the word aligner."""
