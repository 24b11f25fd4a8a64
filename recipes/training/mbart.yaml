# mBART, on any shards. Sentences are joined and shuffled where documents are known: crawls and SGML.
#   cemat-train SHARDS --out RUN --config recipes/training/mbart.yaml --max-minutes 10
objective: mbart
mbart: {ratio: 0.35, span: 3.5, passage_tokens: 512, shuffle: true}
