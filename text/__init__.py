"""Tokenizers and BPE. Nothing here imports Beam, so translation can use it too."""
