"""What `tokenloom doctor -m` says of any model."""

from tokenloom import Finding, Model

from ..llama.backend import LlamaBackend

_TEXT = "The ferry leaves the north pier at seven, and calls at three islands on its way. " * 3


def identity(model: Model) -> Finding:
    architecture = model.metadata.get("general.architecture", "unknown")
    trained = model.metadata.get(f"{architecture}.context_length", "an unknown number of")
    return Finding(
        f"{model.metadata.get('general.name', 'unnamed')} ({architecture}), "
        f"with a context of {model.n_ctx} of its {trained} tokens"
    )


def kernels(model: Model) -> Finding:
    backend = model.backend
    return Finding(backend.describe_kernels() if isinstance(backend, LlamaBackend) else "the backend's own")


def drafts(model: Model) -> Finding:
    """The name and the notes of the drafter that a plain request gets."""
    drafter = model.plan().drafter
    if drafter is None:
        return Finding("off: no drafter is installed")
    notes = model.generate(_TEXT, max_tokens=4, ignore_eos=True).notes
    return Finding(notes.get("drafter", f"on: {model.registry.name_of('drafters', type(drafter))}"))


def prefix_reuse(model: Model) -> Finding:
    """How much of a prompt is computed again after a change of its last word."""
    model.generate(f"{_TEXT}When", max_tokens=1)
    stats = model.generate(f"{_TEXT}Where", max_tokens=1).stats
    state = "on" if stats.cached_tokens else "off"
    return Finding(
        f"{state}: a prompt with a new last word reused {stats.cached_tokens} of {stats.prompt_tokens} tokens"
    )
