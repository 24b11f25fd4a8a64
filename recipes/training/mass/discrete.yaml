# The ablation that masks scattered tokens in place of a span.
mass: {variant: discrete}
