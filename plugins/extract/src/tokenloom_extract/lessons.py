"""Worked examples that open every prompt. A small model learns from them, and not from instructions,
to copy briefly, to go on over a line break, to write null, and to end a list."""

from typing import Any, NamedTuple


class Lesson(NamedTuple):
    fields: str
    text: str
    values: dict[str, Any]


TASK = (
    "Extract the fields from the text as JSON. Copy each value exactly as the text writes it, "
    "without the words around it. Use null for a field that the text does not give."
)
_REQUEST = Lesson(
    "- brand\n- colour\n- courier\n- deadline\n- product_type\n- quantity\n- recipient\n- size",
    "please send two large jackets to Ines Okafor by next friday",
    {
        "colour": None,
        "product_type": "jackets",
        "recipient": "Ines Okafor",
        "brand": None,
        "quantity": "two",
        "courier": None,
        "size": "large",
        "deadline": "next friday",
    },
)
_QUESTION = Lesson(
    "- company\n- contract_kind\n- department\n- job_title\n- office\n- salary\n- start_date",
    "Is the temporary welder job at Harbour & Sons still open from 3/11/24?",
    {
        "contract_kind": "temporary",
        "office": None,
        "company": "Harbour & Sons",
        "salary": None,
        "start_date": "3/11/24",
        "department": None,
        "job_title": "welder",
    },
)
_FORM_TEXT = (
    "DUPLICATE\nKESTREL MOTOR WORKS\nReg. 77120-B\nBAY 3, 41 FOUNDRY ROAD,\nEAST QUAY\n6011 WELLINGTON\n"
    "Ph 555 0147\nJob card 2291 09-08-2021 16:05\nOil filter 1 18.00\n4 Spark plug 30.00\n"
    "Wheel alignment 65.00\nNet 113.00\nTax 16.95\nTo pay 129.95\nTendered 150.00"
)
_FORM = Lesson(
    "- workshop\n- postal_address\n- issued\n- customer\n- final_sum",
    _FORM_TEXT,
    {
        "postal_address": "BAY 3, 41 FOUNDRY ROAD, EAST QUAY 6011 WELLINGTON",
        "workshop": "KESTREL MOTOR WORKS",
        "customer": None,
        "final_sum": "129.95",
        "issued": "09-08-2021",
    },
)
_FORM_WITH_LISTS = Lesson(
    f"{_FORM.fields}\n- work (a list)\n  - what\n  - units\n  - cost\n- faults (a list)",
    _FORM_TEXT,
    {
        "work": [
            {"what": "Oil filter", "units": "1", "cost": "18.00"},
            {"what": "Spark plug", "units": "4", "cost": "30.00"},
            {"what": "Wheel alignment", "units": None, "cost": "65.00"},
        ],
        "faults": [],
        **_FORM.values,
    },
)


def lessons_for(*, has_lines: bool, has_lists: bool) -> list[Lesson]:
    return [_REQUEST, _FORM_WITH_LISTS if has_lists else _FORM if has_lines else _QUESTION]
