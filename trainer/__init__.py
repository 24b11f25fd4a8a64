"""Loading, noise, the model, training and decoding. It sees integers only."""
