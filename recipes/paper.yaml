# CeMAT's pre-training corpus: PC32, and monolingual text in 21 languages in the paper's amounts.
# `make paper` downloads PC32 and runs this. docs/running.md says what it costs.
#
# The paper names no crawl, so the slices are sized by a guess at each language's share of the web.
# If a language ends below its cap, raise `files`: what was read is not read again.
corpora:
  - name: pc32
    pc32: ${CEMAT_DATA:-../data}/pc32
    stage: bpe    # `make paper` goes by the files; `cemat prepare` stops at once if they differ

  - name: web-common
    crawl: &crawl ${COMMON_CRAWL:-https://data.commoncrawl.org}/crawl-data/CC-MAIN-2026-12/wet.paths.gz
    files: 1000
    trust_header: true
    held_out: &share 0.0016    # one line in 622
    languages: [de, en, es, fr, it, ja, ru, zh]
    max_sentences:
      {de: 15_000_000, en: 15_000_000, fr: 15_000_000, es: 9_900_000, it: 9_900_000,
       ru: 9_900_000, zh: 4_400_000, ja: 3_400_000}

  - name: web-less-common
    crawl: *crawl
    files: 10000
    trust_header: true
    held_out: *share
    languages: [bg, cs, el, fi, ro, tr]
    max_sentences:
      {ro: 20_000_000, bg: 9_900_000, cs: 9_900_000, fi: 9_900_000, tr: 9_900_000, el: 8_300_000}

  - name: web-rare
    crawl: *crawl
    files: 30000
    trust_header: true
    held_out: *share
    languages: [et, gu, hi, kk, lt, lv, sr]
    max_sentences:
      {lv: 11_300_000, hi: 9_900_000, et: 5_300_000, sr: 3_700_000, lt: 2_800_000,
       kk: 1_800_000, gu: 815_000}

  # Add the valid and test sets of the tasks to come, and they are removed from all of the above:
  # - name: newstest2016
  #   parallel: {en: newstest2016-enro-src.en.sgm, ro: newstest2016-enro-ref.ro.sgm}
  #   split: test

dictionaries: ${MUSE:-https://dl.fbaipublicfiles.com/arrival/dictionaries}
alignment: {strict: true}    # the paper's: only the dictionaries' own words are linked
vocabulary:
  codes: ${CEMAT_DATA:-../data}/pc32/codes.bpe.32000
  symbols: ${CEMAT_DATA:-../data}/pc32/vocab.bpe.32000
# PC32's tokens have no escapes: `'s`, and not `&apos;s`. The other text must match them.
tokenizers:
  {af: &moses moses_unescaped,
   ar: *moses, be: *moses, bg: *moses, cs: *moses, de: *moses, el: *moses, en: *moses, eo: *moses,
   es: *moses, et: *moses, fi: *moses, fr: *moses, gu: *moses, he: *moses, hi: *moses, it: *moses,
   ka: *moses, kk: *moses, ko: *moses, lt: *moses, lv: *moses, mn: *moses, ms: *moses, mt: *moses,
   my: *moses, ru: *moses, sr: *moses, tr: *moses, vi: *moses,
   ro: {name: *moses, strip_diacritics: true},
   ja: {name: kytea, model: "${CEMAT_DATA:-../data}/kytea/ja-0.4.7-1.mod"}}
# The paper's ratio. Unlike the paper, this drops duplicates: `deduplicate: false` keeps them.
cleaning: {max_ratio: 1.5}
