"""Worked examples that open every prompt. A small model learns from them, and not from instructions,
to copy briefly, to go on over a line break, to write null, to end a list, and to say what a phrase is."""

from typing import Any, NamedTuple


class Lesson(NamedTuple):
    text: str
    values: dict[str, Any]


TASK = (
    "Extract the fields from the text as JSON. Copy each value exactly as the text writes it, "
    "without the words around it. Use null for a field that the text does not give."
)
KINDS = "kinds"
"""Under this key an answer says what kind of thing each phrase is."""

_SENTENCES = [
    Lesson(
        "please send two large jackets to Ines Okafor by next friday",
        {
            "colour": None,
            "product type": "jackets",
            "recipient": "Ines Okafor",
            "brand": None,
            "quantity": "two",
            "size": "large",
            "deadline": "next friday",
            KINDS: {"Ines Okafor": "recipient", "large": "size", "jackets": "product type"},
        },
    ),
    Lesson(
        "Is the temporary welder job at Harbour & Sons still open from 3/11/24?",
        {
            "contract kind": "temporary",
            "office": None,
            "company": "Harbour & Sons",
            "salary": None,
            "start date": "3/11/24",
            "job title": "welder",
        },
    ),
    Lesson(
        "I'd like the earliest checkup for our parrot at Green Lane Pets near the old harbour",
        {
            "clinic": "Green Lane Pets",
            "vet": None,
            "animal": "parrot",
            "urgency": "earliest",
            "fee": None,
            "owner": "our",
            "treatment": "checkup",
        },
    ),
    Lesson(
        "borrow the audiobook a door in the hill for 14 days",
        {
            "title": "a door in the hill",
            "author": None,
            "loan days": "14",
            "series": None,
            "format": "audiobook",
        },
    ),
    Lesson(
        "Can you reserve a double room at Hotel Miramar in Porto for 3 nights?",
        {
            "hotel name": "Hotel Miramar",
            "guest name": None,
            "city": "Porto",
            "number of nights": "3",
            "country": None,
            "room type": "double",
            KINDS: {"Porto": "city", "Hotel Miramar": "hotel name", "3": "number of nights"},
        },
    ),
    Lesson(
        "Dim the lights in the kitchen to 40 percent in half an hour",
        {"time": "in half an hour", "scene name": None, "room": "kitchen", "device": "lights", "level": "40"},
    ),
    Lesson(
        "order me the latest paperback by Tove Arnesen from the corner shop",
        {
            "book title": None,
            "author": "Tove Arnesen",
            "format": "paperback",
            "edition": "latest",
            "shop name": None,
            "shop type": "corner shop",
            KINDS: {"corner shop": "shop type", "Tove Arnesen": "author", "latest": "edition"},
        },
    ),
    Lesson(
        "Sorry, I missed your call at 5. See you there!", {"caller name": None, "price": None, "place": None}
    ),
]
_LISTS = [
    Lesson(
        "At the Harvest Fair in Lyon, Ines Okafor and Paul Rey of Le Petit Four served onion soup "
        "with thyme and gruyère.",
        {
            "chefs": ["Ines Okafor", "Paul Rey"],
            "rivers": [],
            "ingredients": ["thyme", "gruyère"],
            "restaurants": ["Le Petit Four"],
            KINDS: {
                "Lyon": "city",
                "Harvest Fair": "festival",
                "Ines Okafor": "chef",
                "Le Petit Four": "restaurant",
                "onion soup": "dish",
                "thyme": "ingredient",
            },
        },
    ),
    Lesson(
        "After the Air Safety Act of 1998 , the Bureau of Transport ( BoT ) let Tern Air fly the Dash 8 , "
        "ATR 42 and Saab 340 from Oslo Gardermoen .",
        {
            "aircraft": ["Dash 8", "ATR 42", "Saab 340"],
            "pilot": [],
            "agency": ["Bureau of Transport", "BoT"],
            KINDS: {
                "Tern Air": "airline",
                "Air Safety Act of 1998": "law",
                "BoT": "agency",
                "ATR 42": "aircraft",
                "Oslo Gardermoen": "airport",
            },
        },
    ),
]
_ITEMS = Lesson(
    "Mira takes the red van to Ghent at 9:30, and after lunch Paul Rey drives to Lille. "
    "The garage shuts at 6.",
    {
        "trips": [
            {"driver": "Mira", "goal": "Ghent", "time": "9:30"},
            {"driver": "Paul Rey", "goal": "Lille", "time": None},
        ],
        "repairs": [],
    },
)
_RECEIPT_TEXT = (
    "DUPLICATE\nKESTREL MOTOR WORKS LTD.\nReg. 77120-B\nBAY 3, 41 FOUNDRY ROAD,\nEAST QUAY\n"
    "6011 WELLINGTON.\nPh 555 0147\nJob card 2291 19-08-2021 16:05\nOil filter 1 18.00\n"
    "4 Spark plug 30.00\nNet 48.00\nTax 7.20\nTo pay 55.20\nTendered 60.00"
)
_RECEIPT = {
    "address": "BAY 3, 41 FOUNDRY ROAD, EAST QUAY 6011 WELLINGTON.",
    "company": "KESTREL MOTOR WORKS LTD.",
    "customer": None,
    "total": "55.20",
    "date": "19-08-2021",
    "discount": None,
    KINDS: {
        "KESTREL MOTOR WORKS LTD.": "company",
        "DUPLICATE": "stamp",
        "EAST QUAY": "address",
        "Ph 555 0147": "phone",
        "BAY 3, 41 FOUNDRY ROAD,": "address",
        "Reg. 77120-B": "registration",
    },
}
_RECEIPT_ITEMS = [
    {"what": "Oil filter", "units": "1", "cost": "18.00"},
    {"what": "Spark plug", "units": "4", "cost": "30.00"},
]
_QUOTE = Lesson(
    "Havenkade Verhuur B.V.\tKlant\nDokweg 8\tMira Solberg\n3011 AB Rotterdam\tLindelaan 52\n\n"
    "Klantnr.\t40218\nOfferte\tQ-7731/2\tvan 17.04.2023\nGeldig tot\t17.05.2023\n\n"
    "Subtotaal\t280,00\nBtw 21%\t58,80\nTe betalen\t338,80",
    {
        "quote number": "Q-7731/2",
        "client": "Mira Solberg",
        "phone": None,
        "grand total": "338,80",
        "expiry date": "17.05.2023",
        "supplier address": "Dokweg 8 3011 AB Rotterdam",
    },
)
_ROW = Lesson(
    "No: 2\nRef: TX-40\nArticle: Oak shelf, 80 cm\nPcs: 3 ea\nEach: 24.50\nSum: 73.50",
    {"description": "Oak shelf, 80 cm", "quantity": "3", "colour": None, "amount": "73.50", "code": "TX-40"},
)


_CHOICES = [
    Lesson(
        "mood: one of: pleased, angry\ntopic: one of: delivery, food, price\nwill return: true or false\n"
        "has photos: true or false\n\nText:\nThe soup was cold and far too salty. Never again.",
        {"topic": "food", "will return": False, "has photos": None, "mood": "angry"},
    ),
    Lesson(
        "vehicle: one of: car, bicycle, boat\ncolour: one of: red, blue\nis used: true or false\n"
        "needs repair: true or false\n\nText:\nSelling my old canoe with two paddles. Nothing wrong with it.",
        {"is used": True, "colour": None, "vehicle": "boat", "needs repair": False},
    ),
]


def lessons_for(*, is_form: bool, has_choices: bool, has_lists: bool, has_items: bool) -> list[Lesson]:
    """The most useful first, since a small context takes only some."""
    if is_form:
        receipt = Lesson(_RECEIPT_TEXT, {"work": _RECEIPT_ITEMS} | _RECEIPT if has_items else _RECEIPT)
        general = [_SENTENCES[0], receipt, _QUOTE, *[_ROW] * has_items, _SENTENCES[1]]
    else:
        general = [*[_ITEMS] * has_items, *_SENTENCES[: 3 if has_lists or has_items else None]]
    return [*_CHOICES * has_choices, *_LISTS * has_lists, *general]
