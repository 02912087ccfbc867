"""The fields that business documents have in common, known by their names.

A small model hardly tells a total from a subtotal, but the page does: one is the sum of the other and a tax.
A field with a role has weights of its own for such cues. Any other relies on the model and on its label.
"""

from collections.abc import Iterable

import regex

from ..shapes import NUMBER_KINDS, Node

Known = dict[str, tuple[tuple[str, ...], str]]
"""For each role, the kinds of field that can have it, and a pattern of their names."""

RECIPIENT = r"(?:buyer|customer|client|recipient|bill(?:ed|ing)?(?: to)?|ship(?:ping)?(?: to)?)"
_ISSUER = r"(?:company|seller|vendor|supplier|merchant|issuer|shop|store|business|restaurant)"
_PAPER = r"(?:(?:invoice|receipt|bill|document|doc) ?)"
_SUM = r"(?: (?:amount|sum|price|value|cost))?"
_WITH, _WITHOUT = r"(?:incl|including|with) \w+", r"(?:before|excl|excluding|without) \w+"
_DATES, _AMOUNTS, _WORDS = ("date", "date-time", "string"), (*NUMBER_KINDS, "string"), ("string",)
_ANYWHERE: Known = {"address": (_WORDS, r"(?!.*\b(?:e ?-?mail|ip|mac|web|street|wallet)\b).*\baddress")}
_OF_A_PAPER: Known = {
    "total": (
        _AMOUNTS,
        rf"{_PAPER}?(?:(?:grand |gross |final )?(?:total|gross){_SUM}(?: gross| {_WITH})?|amount(?: total)?)",
    ),
    "subtotal": (_AMOUNTS, rf"(?:sub ?total|net(?: total)?|total (?:net|{_WITHOUT})){_SUM}"),
    "tax": (_AMOUNTS, rf"(?:total |sales )?(?:tax|vat|gst)(?: total)?{_SUM}"),
    "date": (_DATES, rf"(?:{_PAPER}|issue |purchase |transaction )?date(?: of issue)?|issued(?: on| at)?"),
    "due date": (_DATES, r"(?:payment )?due(?: date| on)?"),
    "number": (_WORDS, rf"{_PAPER}?(?:number|no|nr|num|id)"),
    "recipient": (_WORDS, rf"{RECIPIENT}(?: name)?"),
    "issuer": (_WORDS, rf"{_ISSUER}(?: name)?"),
}
_OF_A_LINE: Known = {
    "line total": (_AMOUNTS, rf"(?:line |item |net |extended )?(?:amount|total|subtotal|sum){_SUM}(?: net)?"),
    "price": (_AMOUNTS, r"price|cost"),
    "unit price": (_AMOUNTS, r"unit (?:price|cost)|price (?:each|per unit)|rate"),
    "quantity": (_AMOUNTS, r"quantity|qty|count|units"),
}
_OTHER_LISTS = regex.compile(r"(?i)tax|\bvat|pay|discount|allowance|transaction")
_BEFORE_TAX = regex.compile(r"(?i)\b(?:net|before|without|excl)")

_PAPERS = "invoice|receipt|bill|credit|rechnung|gutschrift|beleg|factu|fattura|avoir"
_SIDE_PAPERS = "order|deliver|ship|bestell|auftrag|lief|leistung|command|livr|pedido|entreg|ordine|lever"
_DUE = "due|pay|valid|until|fällig|zahlbar|bis|échéance|venc|scad|verval"
_NET = r"sub|\bnet|excl|\bht\b|ohne|zwischen|base"
_TAXES = "tax|vat|gst|ust|mwst|steuer|tva|iva|btw"
_BUYERS = r"bill(?:ed)? to|sold to|customer|client|buyer|\bkäufer|kunde|empfänger|klant|\bto\b"
_SELLERS = "from|seller|vendor|supplier|verkäufer|lieferant|fournisseur"
LABELS = {
    "total": ("total|gesamt|brutto|ttc|endbetrag|summe", f"{_NET}|cash|change|paid|balance|zahlbetrag"),
    "subtotal": (_NET, "grand|brutto|ttc|due"),
    "tax": (_TAXES, f"{_NET}|incl"),
    "date": (rf"{_PAPERS}|issue|^dat(?:e|um)\W*$", f"{_SIDE_PAPERS}|{_DUE}"),
    "due date": (_DUE, _SIDE_PAPERS),
    "number": (_PAPERS, rf"{_SIDE_PAPERS}|\b(?:vat|gst|ust|tva|btw|tel|ref)|customer|account|kunde|version"),
    "issuer": (_SELLERS, _BUYERS),
    "recipient": (_BUYERS, _SELLERS),
}
"""Words that often introduce a role's value, and those that introduce a value which is mistaken for it."""


def roles_of(root: Node) -> dict[Node, str]:
    """`date` and `number` may be anything, so they count only in a shape that has sums or names the paper."""
    found = _roles(root.members.values(), _OF_A_PAPER)
    for node in found:
        if found[node] == "total" and _BEFORE_TAX.search(str(node.schema.get("description"))):
            found[node] = "subtotal"
    for _, node in root.parts():
        if node.item and node.item.members and not _OTHER_LISTS.search(node.name):
            line = _roles((member for _, member in node.item.parts()), _OF_A_LINE)
            price = "unit price" if "line total" in line.values() else "line total"
            if {*line.values()} - {"quantity"}:
                found |= {node: "lines"} | {
                    each: price if line[each] == "price" else line[each] for each in line
                }
    names = " ".join([str(root.schema.get("title")), *(node.name for node in found)])
    is_a_paper = {"total", "subtotal", "lines"} & {*found.values()} or regex.search(
        "(?i)invoice|receipt", names
    )
    return _roles((node for _, node in root.parts()), _ANYWHERE) | (found if is_a_paper else {})


def _roles(nodes: Iterable[Node], known: Known) -> dict[Node, str]:
    return {
        node: role
        for node in nodes
        for role, (kinds, names) in known.items()
        if node.kind in kinds and regex.fullmatch(names, node.name.lower())
    }
