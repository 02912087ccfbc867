"""What Babel writes comes back equal or not at all, and no text breaks the reader."""

import random
import time
from collections import Counter
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from itertools import pairwise

import pytest
from babel import Locale
from babel.dates import format_date, format_datetime, format_time
from babel.numbers import format_compact_decimal, format_currency, format_decimal

from tokenloom_values import Conventions, Values

KINDS = ("integer", "number", "decimal", "date", "time", "date-time")
SENTENCES = {
    "en_US": "The invoice that we sent you says {} and nothing else.",
    "en_GB": "The invoice that we sent you says {} and nothing else.",
    "en_IN": "The invoice that we sent you says {} and nothing else.",
    "de_DE": "Auf der Rechnung steht {} und sonst nichts weiter.",
    "de_CH": "Auf der Rechnung steht {} und sonst nichts weiter.",
    "fr_FR": "La facture que nous avons envoyée indique {} sans autre précision.",
    "es_ES": "La factura que le hemos enviado dice {} sin ningún otro detalle.",
    "pt_BR": "A fatura que enviamos para você indica {} sem outras informações.",
    "it_IT": "La fattura che abbiamo inviato riporta {} senza altri dettagli.",
    "nl_NL": "Op de factuur die wij hebben gestuurd staat {} zonder verdere uitleg.",
    "pl_PL": "Na wysłanej fakturze widnieje {} bez żadnych wyjaśnień.",
    "cs_CZ": "Na odeslané faktuře je uvedeno {} bez dalšího vysvětlení.",
    "ru_RU": "В отправленном вам счёте указано {} без каких-либо пояснений.",
    "uk_UA": "У надісланому рахунку вказано {} без жодних пояснень.",
    "sv_SE": "På fakturan som vi skickade står det {} utan någon förklaring.",
    "da_DK": "På den faktura, som vi har sendt, står der {} uden nogen forklaring.",
    "fi_FI": "Lähettämässämme laskussa lukee {} ilman selitystä.",
    "hu_HU": "Az elküldött számlán {} szerepel minden magyarázat nélkül.",
    "tr_TR": "Size gönderdiğimiz faturada {} yazıyor, başka açıklama yok.",
    "el_GR": "Το τιμολόγιο που στείλαμε γράφει {} χωρίς εξήγηση.",
    "he_IL": "בחשבונית ששלחנו כתוב {} ללא הסבר נוסף.",
    "ar_EG": "الفاتورة التي أرسلناها تذكر {} دون أي توضيح.",
    "hi_IN": "हमारे भेजे हुए बिल में {} लिखा है और कुछ नहीं।",
    "id_ID": "Faktur yang kami kirimkan mencantumkan {} tanpa penjelasan karena terburu-buru.",
    "vi_VN": "Hóa đơn chúng tôi đã gửi ghi {} mà không giải thích.",
    "ja_JP": "お送りした請求書には{}と書かれています。",
    "zh_CN": "我们寄出的发票上写着{}，没有其他说明。",
    "ko_KR": "보내드린 청구서에는 {} 라고 적혀 있습니다.",
}
WIDTHS = ("short", "medium", "long", "full")
FLOORS = {"number": 0.97, "currency": 0.97, "compact": 0.8, "date": 0.95, "time": 0.85, "date-time": 0.85}


def formatted(family, locale, rng):
    """The kind, the phrase and its value."""
    amount = Decimal(rng.randrange(1, 10 ** rng.randint(2, 10))) * rng.choice([1, 1, -1])
    zone = rng.choice([UTC, timezone(timedelta(hours=-5)), timezone(timedelta(hours=5, minutes=30))])
    moment = datetime(1990, 1, 1, tzinfo=zone) + timedelta(seconds=rng.randrange(50 * 365 * 86400))
    if family == "number":
        amount = amount.scaleb(-rng.randint(0, 3))
        yield "decimal", format_decimal(amount, locale=locale, numbering_system="default"), amount
    elif family == "currency":
        for style in ("standard", "accounting"):
            code = rng.choice(["EUR", "USD", "GBP", "CHF"])
            yield (
                "decimal",
                format_currency(amount / 100, code, locale=locale, format_type=style),
                amount / 100,
            )
    elif family == "compact":
        for style in ("short", "long"):
            amount = Decimal(rng.randint(11, 99) * 10 ** rng.randint(2, 9))
            phrase = format_compact_decimal(amount, format_type=style, locale=locale, fraction_digits=1)
            # Without a currency, 180m and 73L are metres and litres.
            yield "decimal", {"m": "£", "L": "₹"}.get(phrase.lstrip("0123456789."), "") + phrase, amount
    elif family == "date":
        yield from (("date", format_date(moment, width, locale), moment.date()) for width in WIDTHS)
    else:
        for width in WIDTHS[:3]:
            shown = moment if width == "long" else moment.replace(tzinfo=None)
            shown = shown.replace(second=0) if width == "short" else shown
            if family == "time":
                yield "time", format_time(moment, width, locale=locale), shown.timetz()
            else:
                yield "date-time", format_datetime(moment, width, locale=locale), shown


def outcomes(family, repeats):
    for name, sentence in SENTENCES.items():
        rng = random.Random(f"{family} {name}")
        for _ in range(repeats):
            for kind, phrase, value in formatted(family, Locale.parse(name), rng):
                for text in (phrase, sentence.format(phrase)):
                    mentions = Values(text, Conventions(today=date(2001, 1, 1))).find(kind)
                    read, right = (Decimal, value) if kind == "decimal" else (str, value.isoformat())
                    readings = [[read(each) for each in mention[2:4] if each] for mention in mentions]
                    if not all(right in each for each in readings):
                        yield "different", (name, text, mentions)
                    else:
                        yield (
                            ("absent", "equal", "among two")[len(readings[0]) if readings else 0],
                            (name, text),
                        )


@pytest.mark.parametrize("family", FLOORS)
def test_what_babel_writes_comes_back(family):
    found = list(outcomes(family, repeats=3))
    assert [case for outcome, case in found if outcome == "different"] == []
    counts = Counter(outcome for outcome, _ in found)
    assert 1 - counts["absent"] / len(found) >= FLOORS[family]
    assert counts["equal"] / len(found) >= 0.7


PIECES = [
    *"0123456789012 .,.,:/-–−()'\t\n$€%½万三十点年月日時٣٫²eTxkM\u202f\u200f\ue000\ud800\0",
    *[
        "\r\n",
        "000",
        "2026",
        "12",
        "31",
        "March",
        " May ",
        "März",
        " million",
        "two ",
        "hundred ",
        " and ",
        "point ",
    ],
    *[
        "pm",
        " UTC",
        "+0200",
        "tomorrow",
        "in ",
        " days",
        "12:30",
        "05/03/2018",
        " a half",
        "CR",
        "RM",
        "dozen",
    ],
]


@pytest.mark.parametrize("seed", range(4))
def test_any_text_gives_whole_mentions(seed):
    rng = random.Random(seed)
    conventions = [{}, {"languages": ["de", "hi"]}, {"date_order": "YMD"}, {"today": date.max}][seed]
    for _ in range(400):
        text = "".join(rng.choices(PIECES, k=rng.randint(0, 30)))
        values = Values(text, Conventions(**conventions))
        for kind in KINDS:
            mentions = values.find(kind)
            assert all(0 <= mention.start < mention.end <= len(text) for mention in mentions), text
            # Only digits with a plain space between them are offered in two ways.
            single = [
                each for each in mentions if kind not in KINDS[:3] or " " not in text[each.start : each.end]
            ]
            assert all(first.end <= second.start for first, second in pairwise(single)), text
            assert all(first.start <= second.start for first, second in pairwise(mentions)), text


@pytest.mark.parametrize(
    "unit",
    ["1", "1 ", "111 ", "1,", "1.1-", "a", "one ", "三", "May ", "1:11 ", "(", " ", "A$", "1 million "],
)
def test_repetition_takes_no_quadratic_time(unit):
    Values("The invoice of 3 March says 1.50 at 10:00.", Conventions()).find("number")
    started = time.process_time()
    values = Values(unit * (40_000 // len(unit)), Conventions())
    for kind in KINDS:
        values.find(kind)
    assert time.process_time() - started < 5
