"""`cemat fit`: the choice of a recipe and of training stages, and the folder that holds them."""
