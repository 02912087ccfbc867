import tokenloom

MARKUP = ["<doctag>", "</doctag>", "<fcel>", "<|box_start|>", "<|box_end|>"]


def test_an_answers_own_markup_stays_and_a_conversations_goes(writer, templates):
    vocab = tokenloom.Vocab.from_pieces(controls=[*MARKUP, "<turn>", "<|im_start|>", "<|reserved_7|>"])
    answer = "<doctag><fcel>a<|box_start|>(1,2)<|box_end|></doctag>"
    template = templates["json"] + "{# <turn> #}"
    model = writer(template, f"<|im_start|>{answer}<turn><|reserved_7|>", vocab=vocab)
    messages = [{"role": "user", "content": "Read it."}]
    reply = model.chat(messages, temperature=0)
    assert len(vocab.control_tokens.intersection(reply.result.tokens)) == 8
    assert reply.content == answer
    assert "".join(delta.content for delta in model.chat(messages, temperature=0, stream=True)) == answer
