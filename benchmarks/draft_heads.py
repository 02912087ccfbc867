"""Counts the drafts of MTP and EAGLE3 heads beside llama.cpp's own, on tiny models made for the purpose."""

import sys
import tempfile
from pathlib import Path

import xllamacpp
from harness import print_table

import tokenloom

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from counting_models import FIRST, write_eagle3_head, write_target, write_with_mtp_head

PROMPT, LENGTH = [FIRST + 5, FIRST, FIRST + 1], 81


def theirs(target: Path, head: Path | None) -> tuple[int, int]:
    params, kinds = xllamacpp.CommonParams(), xllamacpp.common_speculative_type
    params.model.path, params.n_ctx, params.n_parallel, params.verbosity = str(target), 512, 1, 0
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = 1
    params.speculative.types = [
        kinds.COMMON_SPECULATIVE_TYPE_DRAFT_EAGLE3 if head else kinds.COMMON_SPECULATIVE_TYPE_DRAFT_MTP
    ]
    params.speculative.draft.n_max, params.speculative.draft.p_min = 3, 0
    if head:
        params.speculative.draft.mparams.path = str(head)
    request = {"prompt": PROMPT, "n_predict": LENGTH, "temperature": 0}
    timings = xllamacpp.Server(params).handle_completions(request)["timings"]
    return timings.get("draft_n_accepted", 0), timings.get("draft_n", 0)


def ours(target: Path, head: Path | None) -> tuple[int, int]:
    drafter = f'eagle3:"{head}"' if head else "mtp"
    with tokenloom.load(target, n_threads=1) as model:
        stats = model.generate(PROMPT, max_tokens=LENGTH, temperature=0, drafter=drafter).stats
    return stats.accepted, stats.drafted


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as name:
        for wrong_every in (0, 7, 3):
            folder = Path(name, str(wrong_every))
            folder.mkdir()
            pairs = {
                "MTP": (write_with_mtp_head(folder / "m.gguf", wrong_every), None),
                "EAGLE3": (
                    write_target(folder / "t.gguf"),
                    write_eagle3_head(folder / "h.gguf", wrong_every),
                ),
            }
            for kind, files in pairs.items():
                counts = ("{} of {}".format(*engine(*files)) for engine in (ours, theirs))
                rows.append([kind, f"1 in {wrong_every}" if wrong_every else "none", *counts])
    print_table(["Head", "Mistakes", "Accepted, tokenloom", "Accepted, xllamacpp"], rows)


if __name__ == "__main__":
    main()
