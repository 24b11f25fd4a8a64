"""How the model's operations are carried out on each kind of processor.

`choice` decides, and `operations` is what the model calls. The rest are the kernels themselves.
"""
