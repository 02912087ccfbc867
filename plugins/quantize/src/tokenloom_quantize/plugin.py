import tokenloom


@tokenloom.hookimpl
def tokenloom_commands() -> dict[str, tokenloom.Command]:
    return {
        "imatrix": tokenloom.Command("summarise an importance matrix", "tokenloom_quantize.imatrix_command"),
        "quantize": tokenloom.Command(
            "write a model in a smaller type", "tokenloom_quantize.quantize_command"
        ),
    }
