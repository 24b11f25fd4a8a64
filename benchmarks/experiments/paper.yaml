# The paper's scale, for one node of 8 GPUs. `make paper-data` fetches PC32. Put WMT17's English-Turkish
# text in CEMAT_DATA/wmt17/, as train, newsdev2016 and newstest2017, each with .en and .tr.
direction: en-tr
launcher: [torchrun, --nproc-per-node, 8, --no-python, cemat-train]
splits:
  val:
    - &val_en ${CEMAT_DATA}/wmt17/newsdev2016.en
    - &val_tr ${CEMAT_DATA}/wmt17/newsdev2016.tr
  test:
    - &test_en ${CEMAT_DATA}/wmt17/newstest2017.en
    - &test_tr ${CEMAT_DATA}/wmt17/newstest2017.tr
recipes:
  pc32:
    extends: ../../recipes/paper.yaml
    corpora:
      - &val {name: val, split: valid, parallel: {en: *val_en, tr: *val_tr}}
      - &test {name: test, split: test, parallel: {en: *test_en, tr: *test_tr}}
  task:
    corpora:
      - {name: wmt17, parallel: {en: "${CEMAT_DATA}/wmt17/train.en", tr: "${CEMAT_DATA}/wmt17/train.tr"}}
      - *val
      - *test
    vocabulary: {reuse: shards/pc32}

pretraining:
  extends: ../../recipes/training/paper.yaml
  recipe: pc32
  data: {lanes: 8}
tuning: {recipe: task, preset: big, model: {tied: false}, validation: {every: 500, patience: 35}}

rows:
  cemat: {name: CeMAT, pretraining: {objective: cemat}, against: scratch, paper: 14.4}
  scratch: {name: From scratch}
  mrasp: {name: mRASP, pretraining: {objective: mrasp}, against: cemat, paper: -3.9}
  mbart: {name: mBART, pretraining: {objective: mbart}, against: cemat, paper: -6.1}
