"""The examples whose models need the extra `convert`."""

from example_runs import output_of


def test_tool_agent_calls_the_right_tool_and_answers_from_its_result():
    order, stock = "\n".join(output_of("tool_agent")).split("How many kettles are in stock?")
    result = "order_status({'order_number': 'KX-4471'}) -> shipped, and arrives on Friday"
    assert result in order and "Friday" in order.rpartition(result)[2]
    assert "units_in_stock(" in stock and "-> 37" in stock and "37" in stock.rpartition("-> 37")[2]


def test_picture_question():
    assert output_of("picture_question") == ["Total: 7.70"]
