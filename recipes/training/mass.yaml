# MASS, on any shards. It reads monolingual text, and each side of a pair by itself.
#   cemat-train SHARDS --out RUN --config recipes/training/mass.yaml --max-minutes 10
# A further --config from mass/ gives an ablation.
objective: mass
mass: {ratio: 0.5}
