"""CeMAT's noise, as batched tensor operations that never wait on the host."""
