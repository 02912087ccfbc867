from typing import Any

import gguf

from .checkpoint import Checkpoint


def write_vocabulary(writer: gguf.GGUFWriter, checkpoint: Checkpoint) -> None:
    tokenizer = checkpoint.tokenizer
    entries = {id_: (text, gguf.TokenType.NORMAL) for text, id_ in tokenizer["model"]["vocab"].items()}
    for added in tokenizer.get("added_tokens", []):
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        entries[added["id"]] = added["content"], kind
    # The embedding may have more rows than the tokenizer has tokens.
    ids = range(checkpoint.config["vocab_size"])
    texts, kinds = zip(
        *(entries.get(id_, (f"[PAD{id_}]", gguf.TokenType.UNUSED)) for id_ in ids), strict=True
    )
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(checkpoint.pre_tokenizer)
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])

    bos = _special_ids(checkpoint, "bos", texts)
    if bos:
        writer.add_bos_token_id(bos[0])
    writer.add_add_bos_token(bool(bos) and _starts_with_bos(checkpoint))
    # A GGUF has three places for tokens that end the output.
    places = writer.add_eos_token_id, writer.add_eot_token_id, writer.add_eom_token_id
    for place, token in zip(places, _special_ids(checkpoint, "eos", texts), strict=False):
        place(token)
    if template := checkpoint.chat_template:
        writer.add_chat_template(template)
    # gguf lists the names in a set's order, and the same checkpoint must give the same bytes.
    if names := writer.kv_data[0].get(gguf.Keys.Tokenizer.CHAT_TEMPLATES):
        names.value.sort()


def _special_ids(checkpoint: Checkpoint, role: str, texts: tuple[str, ...]) -> list[int]:
    named = checkpoint.tokenizer_config.get(f"{role}_token")
    text = named["content"] if isinstance(named, dict) else named
    ids = [texts.index(text)] if text in texts else []
    for config in (checkpoint.json("generation_config.json"), checkpoint.config):
        given = config.get(f"{role}_token_id")
        ids += [given] if isinstance(given, int) else given or []
    return list(dict.fromkeys(ids))


def _starts_with_bos(checkpoint: Checkpoint) -> bool:
    whole: dict[str, Any] = checkpoint.tokenizer.get("post_processor") or {}
    for step in whole.get("processors", [whole]):
        if step.get("type") == "TemplateProcessing":
            return "SpecialToken" in step["single"][0]
    return bool(checkpoint.tokenizer_config.get("add_bos_token"))
