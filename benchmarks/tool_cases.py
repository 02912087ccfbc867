"""Requests for an assistant with six tools. They are model-written, and the calls are model-labelled."""

from typing import Any


def _tool(name: str, purpose: str, required: list[str], **properties: Any) -> dict[str, Any]:
    parameters = {"type": "object", "properties": properties, "required": required}
    return {"type": "function", "function": {"name": name, "description": purpose, "parameters": parameters}}


_TEXT, _WHOLE, _NUMBER = {"type": "string"}, {"type": "integer"}, {"type": "number"}
_CODE = {**_TEXT, "description": "ISO code, such as USD"}
TOOLS = [
    _tool(
        "get_weather", "The current weather in a city", ["city"],
        city=_TEXT, unit={**_TEXT, "enum": ["celsius", "fahrenheit"]},
    ),
    _tool(
        "convert_currency", "Converts money", ["amount", "source", "target"],
        amount=_NUMBER, source=_CODE, target=_CODE,
    ),
    _tool("set_timer", "Starts a countdown", ["minutes"], minutes=_WHOLE, label=_TEXT),
    _tool("track_order", "Where an order is", ["order_id"], order_id=_TEXT),
    _tool("switch_light", "Switches a room's light", ["room", "on"], room=_TEXT, on={"type": "boolean"}),
    _tool(
        "add_to_list", "Adds items to the shopping list", ["items"], items={"type": "array", "items": _TEXT}
    ),
]  # fmt: skip

Call = tuple[str, dict[str, Any]]

# Each has the calls that are due, with the arguments that must be among those given.
TASKS: list[tuple[str, list[Call]]] = [
    ("What's the weather in Lisbon?", [("get_weather", {"city": "Lisbon"})]),
    ("Convert 250 USD to EUR.", [("convert_currency", {"amount": 250, "source": "USD", "target": "EUR"})]),
    ("Set a timer for 12 minutes.", [("set_timer", {"minutes": 12})]),
    ("Where is my order A-20931?", [("track_order", {"order_id": "A-20931"})]),
    ("Turn off the kitchen light.", [("switch_light", {"room": "kitchen", "on": False})]),
    ("Put eggs and flour on my shopping list.", [("add_to_list", {"items": ["eggs", "flour"]})]),
    ("How warm is Boston, in Fahrenheit?", [("get_weather", {"city": "Boston", "unit": "fahrenheit"})]),
    ("Say hello to me, nothing else.", []),
    (
        "What is the weather in Oslo and in Cairo?",
        [("get_weather", {"city": "Oslo"}), ("get_weather", {"city": "Cairo"})],
    ),
    (
        "How many yen do I get for 80 British pounds?",
        [("convert_currency", {"amount": 80, "source": "GBP", "target": "JPY"})],
    ),
    ("Do I need an umbrella in Dublin right now?", [("get_weather", {"city": "Dublin"})]),
    ("Time 45 minutes and label it bread.", [("set_timer", {"minutes": 45, "label": "bread"})]),
    ("Has parcel 77120 shipped yet?", [("track_order", {"order_id": "77120"})]),
    ("It's dark in the garage, light it up.", [("switch_light", {"room": "garage", "on": True})]),
    ("We're out of rice. Add it to the list.", [("add_to_list", {"items": ["rice"]})]),
    ("19.99 CHF in USD?", [("convert_currency", {"amount": 19.99, "source": "CHF", "target": "USD"})]),
    ("Count down two hours.", [("set_timer", {"minutes": 120})]),
    ("What is the capital of Peru?", []),
    ("Temperature in Nairobi in Celsius?", [("get_weather", {"city": "Nairobi", "unit": "celsius"})]),
    ("Status of order ZX-0045?", [("track_order", {"order_id": "ZX-0045"})]),
    ("Bedroom light on.", [("switch_light", {"room": "bedroom", "on": True})]),
    ("I need milk, butter and jam from the shop.", [("add_to_list", {"items": ["milk", "butter", "jam"]})]),
    (
        "Turn on the hall light and set a timer for 5 minutes.",
        [("switch_light", {"room": "hall", "on": True}), ("set_timer", {"minutes": 5})],
    ),
    (
        "What are 1200 euros in Canadian dollars?",
        [("convert_currency", {"amount": 1200, "source": "EUR", "target": "CAD"})],
    ),
    ("Wie ist das Wetter in Hamburg?", [("get_weather", {"city": "Hamburg"})]),
    ("Wake me in half an hour.", [("set_timer", {"minutes": 30})]),
    ("Thanks, that is all for today.", []),
    ("I ordered shoes, number 5581-B. When do they come?", [("track_order", {"order_id": "5581-B"})]),
    ("Kill the light in the office.", [("switch_light", {"room": "office", "on": False})]),
    ("Is it snowing in Sapporo?", [("get_weather", {"city": "Sapporo"})]),
]  # fmt: skip
