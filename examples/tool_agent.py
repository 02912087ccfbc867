"""Lets a model call Python functions with `run_tools`, until it can answer."""

import tokenloom
from tokenloom_chat import run_tools

ORDERS = {"KX-4471": "shipped, and arrives on Friday", "KX-4472": "waiting for payment"}
STOCK = {"kettle": 37, "toaster": 0}


def order_status(order_number: str) -> str:
    """Get the status of an order."""
    return ORDERS.get(order_number, "there is no such order")


def units_in_stock(product: str) -> int:
    """Get the number of units of a product that are in stock."""
    return STOCK.get(product.lower().removesuffix("s"), 0)


def show(call: tokenloom.ToolCall, result: str) -> None:
    print(f"  {call.name}({call.arguments}) -> {result}")


with tokenloom.load("hf:ibm-granite/granite-4.0-350m") as model:
    for question in ["What is the status of order KX-4471?", "How many kettles are in stock?"]:
        print(question)
        messages = [{"role": "user", "content": question}]
        run = run_tools(model, messages, [order_status, units_in_stock], on_result=show)
        print(run.reply.content)
