# Translation without pairs, on shards such as those of recipes/monolingual.yaml, after MASS or CeMAT.
#   cemat-train SHARDS --out RUN --init PRETRAINED --config recipes/training/unsupervised.yaml
objective: unsupervised
unsupervised: {dictionary: 0.5}    # 0 is the paper's back-translation alone
