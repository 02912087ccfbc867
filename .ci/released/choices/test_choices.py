from tokenloom.testing.conformance import EngineSuite


class TestChoices(EngineSuite):
    grammar = "choices:red|green|green tea"
    valid = ("red", "green", "green tea")
    invalid = ("", "green ", "blue")
