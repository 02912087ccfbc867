"""Type checkers read `signatures.pyi`. When the program runs, `typed_as` changes nothing."""

generate = stream = agenerate = astream = generate_many = None
chat = achat = chat_many = chat_prompt = score = choose = None


def typed_as(signature: object) -> object:
    return lambda function: function
