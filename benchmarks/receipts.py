"""Receipts as a scanner's text gives them. They are model-written, and the values are model-labelled."""

import datetime
from decimal import Decimal

from pydantic import BaseModel


class Receipt(BaseModel):
    company: str | None = None
    address: str | None = None
    date: datetime.date | None = None
    total: Decimal | None = None


class Line(BaseModel):
    name: str
    quantity: int | None = None
    price: Decimal


class Purchases(BaseModel):
    items: list[Line]


_ROWS = [
    (
        "GOLDEN FERN HARDWARE SDN BHD\n(482913-K)\nNO 14, JALAN MERANTI 3,\nTAMAN SRI BAYU,\n"
        "81200 JOHOR BAHRU\nTEL: 07-555 0182\nTAX INVOICE\nDOC NO: CS00418\nDATE: 25/11/2018 10:42:07 AM\n"
        "CASHIER: LIM\nITEM QTY AMOUNT\nPVC ELBOW 4 6.40\nMASKING TAPE 2 9.00\nSUB TOTAL 15.40\n"
        "GST 6% 0.92\nROUNDING -0.02\nTOTAL RM 16.30\nCASH 20.00\nCHANGE 3.70\nNO RETURNS",
        "GOLDEN FERN HARDWARE SDN BHD",
        "NO 14, JALAN MERANTI 3, TAMAN SRI BAYU, 81200 JOHOR BAHRU",
        ("2018-11-25", "16.30"),
        [("PVC ELBOW", 4, "6.40"), ("MASKING TAPE", 2, "9.00")],
    ),
    (
        "Juniper & Rye\n208 Alder Street\nPortland, OR 97204\n\nServer: Dana   Table 12\n"
        "06/19/2025 7:45 PM\n\n"
        "2 Oyster Plate    $36.00\n1 Beet Salad      $11.50\n3 House Lager     $21.00\n\nSubtotal $68.50\n"
        "Tax $5.48\nTotal $73.98\nVISA ****4417\nThank you!",
        "Juniper & Rye",
        "208 Alder Street Portland, OR 97204",
        ("2025-06-19", "73.98"),
        [("Oyster Plate", 2, "36.00"), ("Beet Salad", 1, "11.50"), ("House Lager", 3, "21.00")],
    ),
    (
        "Bäckerei Sonnleitner\nMarktplatz 7\n94032 Passau\nRoggenbrot 4,20\nBrezel 1,10\nApfelkuchen 12,90\n"
        "SUMME EUR 18,20\nBar 20,00\nRückgeld 1,80\n14.02.2026 08:03 Bon 5521",
        "Bäckerei Sonnleitner",
        "Marktplatz 7 94032 Passau",
        ("2026-02-14", "18.20"),
        [("Roggenbrot", None, "4.20"), ("Brezel", None, "1.10"), ("Apfelkuchen", None, "12.90")],
    ),
    (
        "*** COPY ***\nNORTHGATE CYCLES LTD\nUNIT 5, CANAL WHARF\nLEEDS LS11 5PS\nVAT NO 334 8812 07\n"
        "ROAD BIKE\n1\n1,249.00\nHELMET\n1\n54.99\nAMOUNT DUE\n1,303.99\nCARD\n1,303.99\n17 MAR 2024\n14:20",
        "NORTHGATE CYCLES LTD",
        "UNIT 5, CANAL WHARF LEEDS LS11 5PS",
        ("2024-03-17", "1303.99"),
        [("ROAD BIKE", 1, "1249.00"), ("HELMET", 1, "54.99")],
    ),
    (
        "CITY PARK GARAGE\nTicket 88213\nIn 09:12 Out 11:47\nParking 7.50\nPaid 7.50\nDrive safely",
        "CITY PARK GARAGE",
        None,
        (None, "7.50"),
        [("Parking", None, "7.50")],
    ),
]
RECEIPTS = [
    (text, Receipt(company=company, address=address, date=day, total=total))
    for text, company, address, (day, total), _ in _ROWS
]
PURCHASES = [
    (text, Purchases(items=[Line(name=name, quantity=count, price=price) for name, count, price in lines]))
    for text, *_, lines in _ROWS
]
