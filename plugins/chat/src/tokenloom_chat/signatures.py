"""Type checkers read `signatures.pyi`. When the program runs, `typed_as` changes nothing."""

run_tools = arun_tools = None


def typed_as(signature: object) -> object:
    return lambda function: function
