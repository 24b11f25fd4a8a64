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
  strict: {<<: *all, alignment: {strict: true}}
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

# `paper` is a difference of mean BLEU: CeMAT's tables of AT, NAT and ablations, and MASS's.
rows:
  scratch: {name: From scratch, seeds: 2}
  cemat: {name: CeMAT, pretraining: &cemat {objective: cemat}, seeds: 2, against: scratch, paper: 7.9}
  scratch-long: {name: "From scratch, 24 minutes", tuning: {max_minutes: 24}, seeds: 2, against: cemat}
  mass: {name: MASS, pretraining: {objective: mass}, against: cemat}
  mrasp: {name: mRASP, pretraining: {objective: mrasp}, against: cemat, paper: -1.2}
  mbart: {name: mBART, pretraining: {objective: mbart}, against: cemat, paper: -3.8}

  nat-scratch: {name: NAT from scratch, tuning: {objective: nat}}
  nat: {name: NAT from CeMAT, pretraining: *cemat, tuning: {objective: nat}, against: nat-scratch, paper: 2.5}

  no-switching:
    name: CeMAT without code-switching
    pretraining: {<<: *cemat, noise: {switch_bilingual: 0, switch_monolingual: 0}}
    against: cemat
    paper: -0.7
  fixed-ratio:
    name: CeMAT at a fixed ratio of 0.15
    pretraining: {<<: *cemat, noise: {source: &fixed {low: 0.15, high: 0.15}, target: *fixed, monolingual: *fixed}}
    against: cemat
    paper: -1.5
  bilingual:
    name: CeMAT on pairs alone
    pretraining: {<<: *cemat, data: {monolingual: false}}
    against: cemat
    paper: -0.5
  monolingual:
    name: CeMAT on monolingual text alone
    pretraining: {<<: *cemat, data: {bilingual: false}}
    against: cemat
    paper: -1.4
  strict: {name: CeMAT with strict links, pretraining: {<<: *cemat, recipe: strict}, against: cemat}

  mass-short: {name: "MASS, 5 minutes", pretraining: &short {objective: mass, max_minutes: 5}}
  k-one: {name: "MASS, k = 1", pretraining: {<<: *short, mass: {ratio: 0}}, against: mass-short, paper: -0.9}
  k-quarter: {name: "MASS, k = 25%", pretraining: {<<: *short, mass: {ratio: 0.25}}, against: mass-short}
  k-most: {name: "MASS, k = 75%", pretraining: {<<: *short, mass: {ratio: 0.75}}, against: mass-short}
  k-all: {name: "MASS, k = m", pretraining: {<<: *short, mass: {ratio: 1}}, against: mass-short, paper: -0.7}
  discrete: {name: "MASS, Discrete", pretraining: {<<: *short, mass: {variant: discrete}}, against: mass-short, paper: -0.65}
  feed: {name: "MASS, Feed", pretraining: {<<: *short, mass: {variant: feed}}, against: mass-short, paper: -1.85}
