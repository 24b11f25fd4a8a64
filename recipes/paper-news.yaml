# paper.yaml with its monolingual text from WMT's News Crawl, which the official code points to.
# `make paper RECIPE=recipes/paper-news.yaml` downloads PC32 and runs this.
#
# The files are among those that mtdata 0.5.1 lists, but how many years fill a cap is a guess.
# If a language ends below its cap, add a year to its list: what was read is not read again.
corpora:
  - name: pc32
    pc32: ${CEMAT_DATA:-../data}/pc32
    stage: bpe    # `make paper` goes by the files; `cemat prepare` stops at once if they differ

  - name: news
    held_out: 0.0016    # one line in 622
    max_sentences:
      {ro: 20_000_000, de: 15_000_000, en: 15_000_000, fr: 15_000_000, lv: 11_300_000,
       bg: 9_900_000, cs: 9_900_000, es: 9_900_000, fi: 9_900_000, hi: 9_900_000, it: 9_900_000,
       ru: 9_900_000, tr: 9_900_000, el: 8_300_000, et: 5_300_000, zh: 4_400_000, sr: 3_700_000,
       ja: 3_400_000, lt: 2_800_000, kk: 1_800_000, gu: 815_000}
    monolingual:
      bg:
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/bg/news.2018.bg.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/bg/news.2019.bg.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/bg/news.2020.bg.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/bg/news.2021.bg.shuffled.deduped.gz
      cs:
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/cs/news.2019.cs.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/cs/news.2020.cs.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/cs/news.2021.cs.shuffled.deduped.gz
      de:
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/de/news.2020.de.shuffled.deduped.gz
      el:
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/el/news.2018.el.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/el/news.2019.el.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/el/news.2020.el.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/el/news.2021.el.shuffled.deduped.gz
      en:
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/en/news.2020.en.shuffled.deduped.gz
      es:
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/es/news.2019.es.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/es/news.2020.es.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/es/news.2021.es.shuffled.deduped.gz
      et:
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/et/news.2014.et.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/et/news.2015.et.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/et/news.2016.et.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/et/news.2017.et.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/et/news.2018.et.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/et/news.2019.et.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/et/news.2020.et.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/et/news.2021.et.shuffled.deduped.gz
      fi:
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/fi/news.2014.fi.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/fi/news.2015.fi.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/fi/news.2016.fi.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/fi/news.2017.fi.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/fi/news.2018.fi.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/fi/news.2019.fi.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/fi/news.2020.fi.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/fi/news.2021.fi.shuffled.deduped.gz
      fr:
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/fr/news.2019.fr.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/fr/news.2020.fr.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/fr/news.2021.fr.shuffled.deduped.gz
      gu:
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/gu/news.2018.gu.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/gu/news.2019.gu.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/gu/news.2020.gu.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/gu/news.2021.gu.shuffled.deduped.gz
      hi:
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/hi/news.2018.hi.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/hi/news.2019.hi.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/hi/news.2020.hi.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/hi/news.2021.hi.shuffled.deduped.gz
      it:
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/it/news.2019.it.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/it/news.2020.it.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/it/news.2021.it.shuffled.deduped.gz
      ja:
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/ja/news.2019.ja.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/ja/news.2020.ja.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/ja/news.2021.ja.shuffled.deduped.gz
      kk:
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/kk/news.2018.kk.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/kk/news.2019.kk.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/kk/news.2020.kk.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/kk/news.2021.kk.shuffled.deduped.gz
      lt:
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/lt/news.2018.lt.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/lt/news.2019.lt.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/lt/news.2020.lt.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/lt/news.2021.lt.shuffled.deduped.gz
      lv:
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/lv/news.2014.lv.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/lv/news.2015.lv.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/lv/news.2016.lv.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/lv/news.2017.lv.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/lv/news.2018.lv.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/lv/news.2019.lv.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/lv/news.2020.lv.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/lv/news.2021.lv.shuffled.deduped.gz
      ro:
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/ro/news.2018.ro.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/ro/news.2019.ro.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/ro/news.2020.ro.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/ro/news.2021.ro.shuffled.deduped.gz
      ru:
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/ru/news.2019.ru.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/ru/news.2020.ru.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/ru/news.2021.ru.shuffled.deduped.gz
      sr:
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/sr/news.2018.sr.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/sr/news.2019.sr.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/sr/news.2020.sr.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/sr/news.2021.sr.shuffled.deduped.gz
      tr:
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/tr/news.2018.tr.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/tr/news.2019.tr.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/tr/news.2020.tr.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/tr/news.2021.tr.shuffled.deduped.gz
      zh:
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/zh/news.2018.zh.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/zh/news.2019.zh.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/zh/news.2020.zh.shuffled.deduped.gz
        - ${NEWS_CRAWL:-https://data.statmt.org/news-crawl}/zh/news.2021.zh.shuffled.deduped.gz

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
