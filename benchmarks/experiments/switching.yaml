# How much code-switching, with dense links and the fine-tuning of `cemat fit`?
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
  all:
    corpora:
      - {name: few, parallel: {en: few.en, de: few.de}}
      - {name: other, parallel: {en: other.en, fr: other.fr}}
      - {name: alone, monolingual: {de: alone.de}}
      - {name: val, split: valid, parallel: {en: *val_en, de: *val_de}}
      - {name: test, split: test, parallel: {en: *test_en, de: *test_de}}
    dictionaries: ${CEMAT_DATA}/muse
    alignment: {statistical: true}
    vocabulary: {sentencepiece: 4000}

pretraining: {recipe: all, preset: tiny, max_minutes: 6, validation: {rounds: 1}}
tuning:
  recipe: all
  preset: tiny
  max_minutes: 1.5
  validation: {rounds: 2, rows: 500}
  at: {substitution: 0.4, crossover: 1}

rows:
  none:
    name: CeMAT without code-switching
    pretraining: {objective: cemat, noise: {switch_bilingual: 0, switch_monolingual: 0}}
    seeds: [1, 2]
  paper:
    <<: &compared {seeds: [1, 2], against: none}
    name: CeMAT at the paper's rates
    pretraining: {objective: cemat}
    steps_of: none
  official:
    <<: *compared
    name: CeMAT with every linked word of a pair switched
    pretraining: {objective: cemat, noise: {switch_bilingual: 1}}
    steps_of: none
  translating:
    <<: *compared
    name: Translating all the pairs, in place of CeMAT
    pretraining: {objective: at, at: {substitution: 0.15, crossover: 0.5}}
