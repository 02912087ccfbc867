"""Dates, times and amounts as people write them: is a typed field right as often as a free string?

The cases are model-written and model-labelled. A string is right if it holds the value as it was written,
or in the typed field's form.
"""

import argparse
import datetime as dt
import time
from collections import Counter
from decimal import Decimal
from typing import Any

from harness import GRANITE, MODEL, print_table
from pydantic import TypeAdapter, create_model

import tokenloom

DATES = [
    ("Invoice 2231 is due on {}.", "14 March 2026", "2026-03-14"),
    ("Please pay by {} at the latest.", "January 5, 2027", "2027-01-05"),
    ("The lease ends {}, as agreed.", "31/12/2028", "2028-12-31"),
    ("Delivery is planned for {}.", "07/23/2026", "2026-07-23"),
    ("Zahlbar bis zum {}.", "17.08.2026", "2026-08-17"),
    ("The hearing was moved to {}.", "Friday, October 9th, 2026", "2026-10-09"),
    ("Renew your permit before {}.", "3 Aug 2027", "2027-08-03"),
    ("The order closes {}.", "Sept. 28, 2026", "2026-09-28"),
    ("Die Frist endet am {}.", "3. März 2026", "2026-03-03"),
    ("La facture est à régler le {}.", "21 juin 2027", "2027-06-21"),
    ("The build expires on {}.", "2026/11/04", "2026-11-04"),
    ("Your report is expected {}.", "2027-02-19", "2027-02-19"),
    ("Return the keys on {}.", "22nd April 2029", "2029-04-22"),
    ("Use before {}.", "15-Jun-2026", "2026-06-15"),
    ("The ticket is valid until {}.", "Dec 1 2026", "2026-12-01"),
    ("El pago vence el {}.", "19 de mayo de 2026", "2026-05-19"),
    ("The warranty runs out on {}.", "28-02-2030", "2030-02-28"),
    ("Applications close on {}.", "20 November 2026", "2026-11-20"),
]
TIMES = [
    ("The meeting starts at {}.", "3:30 PM", "15:30"),
    ("Doors open at {}.", "10:15 pm", "22:15"),
    ("The train leaves at {}.", "07:42", "07:42"),
    ("Call me at {}.", "9am", "09:00"),
    ("Le cours commence à {}.", "15h30", "15:30"),
    ("Lunch is served at {}.", "12:45 p.m.", "12:45"),
    ("The backup began at {}.", "23:05:17", "23:05:17"),
    ("We set off at {}.", "6:05 AM", "06:05"),
    ("The show begins at {}.", "8 PM", "20:00"),
    ("Check-in opens at {}.", "14:00", "14:00"),
    ("The last bus goes at {}.", "11:50 PM", "23:50"),
    ("The market opens at {}.", "8:30", "08:30"),
]
AMOUNTS = [
    ("The bill comes to {}.", "$1,234.56", "1234.56"),
    ("Gesamtbetrag: {}", "1.234,50 €", "1234.50"),
    ("Total due: {}", "£84.20", "84.20"),
    ("The house was sold for {}.", "$2.5 million", "2500000"),
    ("Montant à payer : {}", "1 250,75 €", "1250.75"),
    ("They raised {} in all.", "$450k", "450000"),
    ("Zu zahlen: {}", "CHF 1'499.90", "1499.90"),
    ("The car cost {}.", "23,900 dollars", "23900"),
    ("Summe {}", "19,99 EUR", "19.99"),
    ("You paid {} for the coffee.", "$4.50", "4.50"),
    ("The grant amounts to {}.", "1,250,000", "1250000"),
    ("Amount payable: {}", "Rs. 12,34,567", "1234567"),
    ("The invoice is for {}.", "USD 7,080.00", "7080"),
    ("Totale: {}", "€ 12.480,00", "12480"),
    ("Your total is {}.", "62.00", "62"),
    ("The contract is worth {}.", "€1.2 billion", "1200000000"),
    ("Pay {} at the desk.", "310 euros", "310"),
    ("The repair came to {}.", "$10,005.25", "10005.25"),
    ("Te betalen: {}", "€ 7,05", "7.05"),
    ("The order's total was {}.", "¥98,000", "98000"),
]
KINDS: dict[str, tuple[str, Any, list[tuple[str, str, str]]]] = {
    "date": ("due", dt.date, DATES),
    "time": ("starts_at", dt.time, TIMES),
    "float": ("total", float, AMOUNTS[::2]),
    "Decimal or None": ("total", Decimal | None, AMOUNTS[1::2]),
}


def ask(model: tokenloom.Model, text: str, name: str, kind: Any, **options: Any) -> Any:
    messages = [{"role": "user", "content": f"Extract the facts as JSON.\n\n{text}"}]
    shape = create_model("Facts", **{name: (kind, ...)})
    reply = model.chat(messages, grammar=shape, max_tokens=60, **options)
    return getattr(reply.value, name, None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-m", "--model", action="append")
    parser.add_argument("--temperature", type=float, default=0)
    parser.add_argument("--show", action="store_true", help="print where only the string is right")
    arguments = parser.parse_args()
    options = {"temperature": arguments.temperature, "seed": 1}
    for name in arguments.model or [GRANITE, MODEL]:
        counts: Counter[tuple[str, str]] = Counter()
        began = time.perf_counter()
        with tokenloom.load(name) as model:
            for title, (field, kind, cases) in KINDS.items():
                for sentence, written, meant in cases:
                    text, right = sentence.format(written), TypeAdapter(kind).validate_python(meant)
                    free, typed = (ask(model, text, field, each, **options) for each in (str, kind))
                    if isinstance(typed, dt.time):
                        typed = typed.replace(tzinfo=None)
                    bare = written.strip("$£€¥ CHFEURSDs.").removesuffix(" dollar").removesuffix(" euro")
                    is_free_right = bare.lower() in (free or "").lower() or meant in (free or "")
                    counts.update({(title, "free"): is_free_right, (title, "typed"): typed == right})
                    if arguments.show and is_free_right and typed != right:
                        print(f"{written!r}: {free!r} as a string, and {typed}")
        rows = [[t, len(KINDS[t][2]), counts[t, "free"], counts[t, "typed"]] for t in KINDS]
        rows.append(["all", *(sum(row[column] for row in rows) for column in (1, 2, 3))])
        print_table([f"{name} ({time.perf_counter() - began:.0f} s)", "cases", "as str", "typed"], rows)


if __name__ == "__main__":
    main()
