"""Short texts with ordinary pydantic classes. They are model-written, and the values are model-labelled."""

from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Literal

from pydantic import BaseModel, Field


class Currency(Enum):
    USD = "USD"
    EUR = "EUR"
    GBP = "GBP"


class Invoice(BaseModel):
    vendor: str | None = None
    total: Decimal | None = None
    currency: Currency | None = None
    due_date: date | None = None


class Room(Enum):
    SINGLE = "single"
    DOUBLE = "double"
    SUITE = "suite"


class Booking(BaseModel):
    guest: str
    arrival: date
    nights: int | None = None
    room: Room | None = None


class Product(BaseModel):
    name: str
    price: Decimal
    quantity: int | None = None
    colour: str | None = None


class Team(Enum):
    SALES = "sales"
    ENGINEERING = "engineering"
    FINANCE = "finance"


class Hire(BaseModel):
    name: str | None = None
    department: Team | None = None
    start_date: date | None = None
    email: str | None = None


class Method(Enum):
    CARD = "card"
    CASH = "cash"
    TRANSFER = "transfer"


class Payment(BaseModel):
    payer: str
    amount: Decimal
    method: Method | None = None
    reference: str | None = None


_ROWS = {
    Invoice: [
        ("Alder Printing billed 84.20 USD, due 2026-05-02.", "Alder Printing", "84.20", "USD", "2026-05-02"),
        ("Pay Morvan Glass 1290.00 euros by 17 June 2026.", "Morvan Glass", "1290.00", "EUR", "2026-06-17"),
        ("Tern Logistics: £455.10 due on March 3, 2027.", "Tern Logistics", "455.10", "GBP", "2027-03-03"),
        ("We owe Quill Software $19.99.", "Quill Software", "19.99", "USD", None),
        ("Due 2026-11-30: 760 EUR to Bastide Wines.", "Bastide Wines", "760", "EUR", "2026-11-30"),
        ("Heron Roofing asks 3400.75 GBP by 1 August 2026.", "Heron Roofing", "3400.75", "GBP", "2026-08-01"),
    ],
    Booking: [
        ("Lena Marsh arrives 2026-07-14 for 3 nights, single room.", "Lena Marsh", "2026-07-14", 3, "single"),
        ("A suite for Omar Haddad from 9 May 2026, two nights.", "Omar Haddad", "2026-05-09", 2, "suite"),
        ("Yuki Sato checks in on December 24, 2026.", "Yuki Sato", "2026-12-24", None, None),
        ("Double room, 7 nights from 2027-01-05, for Pavel Novak.", "Pavel Novak", "2027-01-05", 7, "double"),
        ("Ines Duarte comes on 30 April 2026 and stays 5 nights.", "Ines Duarte", "2026-04-30", 5, None),
        ("Book Tom Reyes a single for 1 night on 2026-02-28.", "Tom Reyes", "2026-02-28", 1, "single"),
    ],
    Product: [
        ("The blue Nimbus Lamp costs 34.50; 12 are in stock.", "Nimbus Lamp", "34.50", 12, "blue"),
        ("Trail Flask, green, $18.00.", "Trail Flask", "18.00", None, "green"),
        ("We have 240 of the Orbit Pen at 2.35 each.", "Orbit Pen", "2.35", 240, None),
        ("Only 3 left: the Harbor Chair in black for 149.99.", "Harbor Chair", "149.99", 3, "black"),
        ("The Slate Notebook sells for 7 dollars.", "Slate Notebook", "7", None, None),
        ("Red Comet Kettle, 58.40, 65 units.", "Comet Kettle", "58.40", 65, "red"),
    ],
    Hire: [
        ("Ada Brandt joins sales on 2026-09-01.", "Ada Brandt", "sales", "2026-09-01", None),
        (
            "Ravi Menon (ravi@example.com) is new in finance.",
            "Ravi Menon",
            "finance",
            None,
            "ravi@example.com",
        ),
        ("From 12 October 2026 Mei Lin works in engineering.", "Mei Lin", "engineering", "2026-10-12", None),
        ("Jo Park, jo@example.org, starts 2027-02-15.", "Jo Park", None, "2027-02-15", "jo@example.org"),
        ("Finance welcomes Karl Weiss on June 8, 2026.", "Karl Weiss", "finance", "2026-06-08", None),
        ("Sara Costa of sales is at sc@example.net.", "Sara Costa", "sales", None, "sc@example.net"),
    ],
    Payment: [
        ("Nils Berg paid 45.00 by card, reference K-771.", "Nils Berg", "45.00", "card", "K-771"),
        ("Received 300 in cash from Dana Fox.", "Dana Fox", "300", "cash", None),
        (
            "Transfer TX9041 of 1,250.60 came from Ola Adeyemi.",
            "Ola Adeyemi",
            "1250.60",
            "transfer",
            "TX9041",
        ),
        ("Pia Rossi settled $9.95.", "Pia Rossi", "9.95", None, None),
        ("Card payment R5520: Ben Cole, 72.15.", "Ben Cole", "72.15", "card", "R5520"),
        ("Eva Stone sent 610.25 by bank transfer.", "Eva Stone", "610.25", "transfer", None),
    ],
}

CASES: list[tuple[str, BaseModel]] = [
    (text, cls(**dict(zip(cls.model_fields, values, strict=True))))
    for cls, rows in _ROWS.items()
    for text, *values in rows
]


class Place(BaseModel):
    city: str
    country: str | None = None


class Trip(BaseModel):
    traveller: str
    destination: Place
    days: int | None = None
    airline: str | None = None


class Person(BaseModel):
    name: str | None = None
    phone: str | None = None


class Repair(BaseModel):
    customer: Person
    device: str | None = None
    cost: float | None = None
    urgent: bool = False


class Engine(BaseModel):
    fuel: Literal["petrol", "diesel", "electric"] | None = None
    horsepower: int | None = None


class Car(BaseModel):
    make: str | None = None
    year: int | None = None
    engine: Engine | None = None
    seller: str | None = Field(None, description="the name of whoever sells it")


class Publisher(BaseModel):
    name: str
    city: str | None = None


class Book(BaseModel):
    title: str
    author: str | None = None
    pages: int | None = None
    publisher: Publisher | None = None


def _trip(traveller, city, country, days, airline):
    return Trip(
        traveller=traveller, destination=Place(city=city, country=country), days=days, airline=airline
    )


def _repair(name, phone, device, cost, urgent):
    return Repair(customer=Person(name=name, phone=phone), device=device, cost=cost, urgent=urgent)


def _car(make, year, fuel, horsepower, seller):
    return Car(make=make, year=year, engine=Engine(fuel=fuel, horsepower=horsepower), seller=seller)


def _book(title, author, pages, publisher, city):
    return Book(title=title, author=author, pages=pages, publisher=Publisher(name=publisher, city=city))


NESTED_CASES: list[tuple[str, BaseModel]] = [
    (
        "Mara Lind flies Finnair to Osaka, Japan, for 9 days.",
        _trip("Mara Lind", "Osaka", "Japan", 9, "Finnair"),
    ),
    ("Four days in Porto, Portugal, for Idris Bell.", _trip("Idris Bell", "Porto", "Portugal", 4, None)),
    ("KLM takes Noor Aziz to Lima in Peru.", _trip("Noor Aziz", "Lima", "Peru", None, "KLM")),
    ("Hugo Sand is off to Accra, Ghana.", _trip("Hugo Sand", "Accra", "Ghana", None, None)),
    (
        "Urgent: Ana Roth (555-0142) left a laptop, 120 to fix.",
        _repair("Ana Roth", "555-0142", "laptop", 120, True),
    ),
    ("Leo Quinn's tablet will cost 64.5. No hurry.", _repair("Leo Quinn", None, "tablet", 64.5, False)),
    ("Call Uma Shah on 555-0177 about her printer.", _repair("Uma Shah", "555-0177", "printer", None, False)),
    ("Kit Moss needs his camera urgently, and pays 210.", _repair("Kit Moss", None, "camera", 210, True)),
    ("Rita Holm sells a 2018 Volvo, diesel, 190 hp.", _car("Volvo", 2018, "diesel", 190, "Rita Holm")),
    ("For sale: an electric Nissan from 2021.", _car("Nissan", 2021, "electric", None, None)),
    ("A petrol Mazda with 155 hp, offered by Sam Okoro.", _car("Mazda", None, "petrol", 155, "Sam Okoro")),
    ("2009 Fiat, 69 horsepower, runs on petrol.", _car("Fiat", 2009, "petrol", 69, None)),
    (
        "Salt Roads by Ivy Tran, 312 pages, from Corvid in Leeds.",
        _book("Salt Roads", "Ivy Tran", 312, "Corvid", "Leeds"),
    ),
    (
        "Lantern Press has published Max Adler's Low Tide.",
        _book("Low Tide", "Max Adler", None, "Lantern Press", None),
    ),
    (
        "Winter Bees (Marlow Books, Dublin) has 96 pages.",
        _book("Winter Bees", None, 96, "Marlow Books", "Dublin"),
    ),
    (
        "Zoe Kern wrote Glass Hours, 540 pages, for Fennel.",
        _book("Glass Hours", "Zoe Kern", 540, "Fennel", None),
    ),
]
