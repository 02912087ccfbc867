"""Facts about a parsed grammar."""

from collections.abc import Callable, Iterator

import tokenloom
from tokenloom_json_schema import derivable

from .syntax import Item, Literal, Ranges, Reference, Repeat, Syntax, Tokens

_CALLS = (Reference, Repeat)
_MOST_WARNINGS = 20


def nullable_rules(syntax: Syntax) -> set[str]:
    """The rules that can match the empty text."""
    return _rules_made_of(syntax, lambda item: item == Literal(""))


def productive_rules(syntax: Syntax) -> set[str]:
    """The rules that can match some text, unlike one that only refers to itself."""
    return _rules_made_of(syntax, lambda item: True)


def _rules_made_of(syntax: Syntax, counts: Callable[[Item], bool]) -> set[str]:
    """The rules that can be expanded into terminals that all count."""
    return derivable(
        (name, filter(None, map(_required_rule, items)))
        for name, rule in syntax.rules.items()
        for items in rule.alternatives
        if all(isinstance(item, _CALLS) or counts(item) for item in items)
    )


def _required_rule(item: Item) -> str | None:
    if isinstance(item, Reference) or (isinstance(item, Repeat) and item.least):
        return item.rule
    return None


def leftmost_rules(syntax: Syntax, name: str, nullable: set[str]) -> Iterator[str]:
    """The rules that a rule can start with."""
    for items in syntax.rules[name].alternatives:
        for item in items:
            if isinstance(item, Reference | Repeat):
                yield item.rule
                if (required := _required_rule(item)) and required not in nullable:
                    break
            elif item != Literal(""):
                break


def never_ends(syntax: Syntax) -> tokenloom.GrammarError:
    reason = f"the rule {syntax.root!r} matches no text: none of its alternatives can end"
    return syntax.error(reason, syntax.rules[syntax.root].offset)


def warnings_about(syntax: Syntax, endless: set[str]) -> tuple[str, ...]:
    """What is allowed but probably a mistake, in the order of the text."""
    used, pending = {syntax.root}, [syntax.root]
    while pending:
        for items in syntax.rules[pending.pop()].alternatives:
            for item in items:
                if isinstance(item, _CALLS) and item.rule not in used:
                    used.add(item.rule)
                    pending.append(item.rule)
    found = [(rule.offset, rule.owner, "is replaced by a later definition") for rule in syntax.replaced]
    for name, rule in syntax.rules.items():
        if name == rule.owner and (name not in used or name in endless):
            found.append((rule.offset, name, "matches no text" if name in used else "is never used"))
    shown = sorted(found)[:_MOST_WARNINGS]
    lines = [str(syntax.error(f"the rule {name!r} {fault}", offset)) for offset, name, fault in shown]
    return (*lines, f"and {len(found) - len(shown)} more") if len(found) > len(shown) else tuple(lines)


def token_ranges(syntax: Syntax, item: Tokens, vocab: tokenloom.Vocab) -> Ranges:
    """A token terminal's ids in this vocabulary."""
    ranges = item.ranges
    if item.name is not None:
        tokens = vocab.tokenize(item.name, special=True)
        if len(tokens) != 1:
            raise syntax.error(f"{item.name} is not one token of this vocabulary", item.offset)
        ranges = ((tokens[0], tokens[0]),)
    if (largest := max(high for _, high in ranges)) >= vocab.size:
        raise syntax.error(f"token {largest} is outside this vocabulary of {vocab.size}", item.offset)
    if not item.negated and all(low == high and low in vocab.end_tokens for low, high in ranges):
        raise syntax.error(
            "an end token cannot be matched: it follows wherever the grammar ends", item.offset
        )
    return ranges
