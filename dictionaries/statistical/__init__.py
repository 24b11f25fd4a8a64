"""The statistical aligner: two hidden Markov models that are trained to agree."""
