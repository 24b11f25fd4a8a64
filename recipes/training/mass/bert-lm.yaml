# The baseline whose encoder and decoder are pre-trained apart.
mass: {variant: bert_lm}
model: {tied: false}
