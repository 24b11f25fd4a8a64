# mRASP, on shards with parallel corpora and dictionaries, such as those of recipes/multi30k.yaml.
#   cemat-train SHARDS --out RUN --config recipes/training/mrasp.yaml --max-minutes 10
objective: mrasp
mrasp: {probability: 0.3}
