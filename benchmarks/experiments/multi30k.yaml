# English to German from 3,000 pairs, with other pairs and German text to pre-train on.
direction: en-de
slices:
  few.en: ["${CEMAT_DATA}/multi30k/train.en.gz", 1, 3000]
  few.de: ["${CEMAT_DATA}/multi30k/train.de.gz", 1, 3000]
  other.en: ["${CEMAT_DATA}/multi30k/train.en.gz", 3001, 16000]
  other.fr: ["${CEMAT_DATA}/multi30k/train.fr.gz", 3001, 16000]
  alone.de: ["${CEMAT_DATA}/multi30k/train.de.gz", 16001, 29000]
splits:
  val:
    - &val_en ${CEMAT_DATA}/multi30k/val.en.gz
    - &val_de ${CEMAT_DATA}/multi30k/val.de.gz
  test:
    - &test_en ${CEMAT_DATA}/multi30k/test_2016_flickr.en.gz
    - &test_de ${CEMAT_DATA}/multi30k/test_2016_flickr.de.gz
recipes:
  all: &all
    corpora:
      - {name: few, parallel: {en: few.en, de: few.de}}
      - {name: other, parallel: {en: other.en, fr: other.fr}}
      - {name: alone, monolingual: {de: alone.de}}
      - &val {name: val, split: valid, parallel: {en: *val_en, de: *val_de}}
      - &test {name: test, split: test, parallel: {en: *test_en, de: *test_de}}
    dictionaries: ${CEMAT_DATA}/muse
    vocabulary: {merges: 4000}
  unpaired:
    <<: *all
    corpora:
      - {name: few-en, monolingual: {en: few.en}}
      - {name: few-de, monolingual: {de: few.de}}
      - {name: other-en, monolingual: {en: other.en}}
      - {name: other-fr, monolingual: {fr: other.fr}}
      - {name: alone, monolingual: {de: alone.de}}
      - *val
      - *test
    vocabulary: {reuse: shards/all}

pretraining: {recipe: all, preset: tiny, max_minutes: 20}
tuning: {recipe: all, preset: tiny, max_minutes: 4}

# `paper` is a difference of mean BLEU, from CeMAT's tables of AT, NAT and ablations. MASS's are
# approximate: they are read off a plot in its paper, or come from its authors' talk.
rows:
  scratch: {name: From scratch, seeds: [1, 2, 3]}
  cemat: {name: CeMAT, pretraining: &cemat {objective: cemat}, seeds: [1, 2, 3], against: scratch, paper: 7.9}

  # 3,000 pairs are soon learned by heart. Each start gets the dropout that did best on val.
  scratch-long:
    name: From scratch, dropout 0.3, 24 minutes
    tuning: {model: {dropout: 0.3}, max_minutes: 24, validation: {rounds: 12}}
    seeds: [3]
    against: cemat
  cemat-dropout:
    name: CeMAT, then dropout 0.2
    pretraining: *cemat
    tuning: {model: {dropout: 0.2}}
    seeds: [1, 2, 3]
    against: scratch-long

  nat-scratch: {name: NAT from scratch, tuning: {objective: nat}, seeds: [2]}
  nat: {name: NAT from CeMAT, pretraining: *cemat, tuning: {objective: nat}, seeds: [2], against: nat-scratch, paper: 2.5}
  nat-long:
    name: NAT from scratch, six times as long
    tuning: {objective: nat, validation: {rounds: 12}}
    seeds: [2]
    steps_of: nat-scratch
    stretch: 6
    against: nat

  # These effects may be less than that of a busy machine, so the rows get the steps that CeMAT made.
  # By the trainer's logs a step costs 16.1 GFLOP for CeMAT, 16.8 for mRASP, 15.8 for mBART and 12.0 for MASS.
  mass: {<<: &equal {steps_of: cemat, against: cemat}, name: MASS, pretraining: {objective: mass}, stretch: 1.34}
  mrasp: {<<: *equal, name: "mRASP, which reads only pairs", pretraining: {objective: mrasp}, paper: -1.2}
  mbart: {<<: *equal, name: "mBART, on single sentences", pretraining: {objective: mbart}, paper: -3.8}
  no-switching:
    <<: *equal
    name: CeMAT without code-switching
    pretraining: {<<: *cemat, noise: {switch_bilingual: 0, switch_monolingual: 0}}
    paper: -0.7
  fixed-ratio:
    <<: *equal
    name: CeMAT at a fixed ratio of 0.15
    pretraining: {<<: *cemat, noise: {source: &fixed {low: 0.15, high: 0.15}, target: *fixed, monolingual: *fixed}}
    paper: -1.5
  monolingual: {<<: *equal, name: "CeMAT on the same text, all monolingual", pretraining: {<<: *cemat, recipe: unpaired}, paper: -1.4}

  mass-short:
    name: Short MASS, k = 50%
    pretraining: &short {objective: mass, max_minutes: null, max_steps: 2000}
    tuning: &brief {max_minutes: null, max_steps: 1000}
  k-one: {<<: &sweep {tuning: *brief, against: mass-short}, name: "Short MASS, k = 1", pretraining: {<<: *short, mass: {ratio: 0}}, paper: -0.9}
  k-most: {<<: *sweep, name: "Short MASS, k = 75%", pretraining: {<<: *short, mass: {ratio: 0.75}}}
  discrete: {<<: *sweep, name: "Short MASS, Discrete", pretraining: {<<: *short, mass: {variant: discrete}}, paper: -0.65}
