import tokenloom

from .healing import TokenHealing
from .phrases import BanPhrases


class TextOptions(tokenloom.RequestOptions):
    """The two stages that are wanted beside any chain, the default one included."""

    ban_phrases: tokenloom.Texts | None = tokenloom.option(
        None, "text that must not appear", flags=["--ban-phrase"]
    )
    token_healing: bool = tokenloom.option(False, "let the model finish the prompt's last token")

    def configure(self, plan: tokenloom.Plan) -> None:
        if self.ban_phrases:
            plan.samplers.append(BanPhrases(phrases=self.ban_phrases))
        if self.token_healing and TokenHealing() not in plan.samplers:
            plan.samplers.append(TokenHealing())
