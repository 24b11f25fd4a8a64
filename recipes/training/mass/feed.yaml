# The ablation that also gives the decoder the tokens that the encoder sees.
mass: {variant: feed}
