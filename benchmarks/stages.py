"""A loader with stages beside the plain one, on a corpus on disk. The target of 0.91 is a cost of 1.1 times."""

from collections.abc import Iterator

import glmjax
from benchmarks.glm_original import SENTENCE_ENDS
from benchmarks.harness import Case, Work, unequal
from benchmarks.loader import STEPS, generated, written_rows
from glmjax import causal, glm

SHAPES = {"small": (32, 10**6), "usual": (256, 10**8), "large": (256, 10**9)}
"""Rows a batch, and tokens in the corpus."""
STAGES, STAGE_STEPS, LENGTH = 100, 10**7, 512
TARGET = 1 / 1.1


def _steps(loader: glmjax.Loader, first: int, cycle: int = 10**4) -> Work:
    """Return work that reads the next `STEPS` steps, and starts again after `cycle` calls."""

    def work(call: int) -> object:
        start = first + call % cycle * STEPS
        for step in range(start, start + STEPS):
            result = loader[step]
        return result

    return work


def cases(size: str) -> Iterator[Case]:
    """Time steps late in a run of 100 stages and just after a change of length, and the opening of such a run."""
    rows, tokens = SHAPES[size]
    with generated(tokens, 500) as folder:
        corpus = glmjax.Corpus.open(folder)
        sources, shape = {"web": corpus, "books": corpus}, f"{rows}×{LENGTH}"
        pangu, starts = (
            causal.preset("pangu", seq_length=LENGTH, vocab_size=50_000),
            range(0, STAGES * STAGE_STEPS, STAGE_STEPS),
        )
        weights = {start: [1, 3] if number % 2 else [3, 1] for number, start in enumerate(starts)}
        plain, staged = glmjax.Mixture(sources, [1, 3]), glmjax.Mixture(sources, stages=weights)
        late = starts[-1] + 1

        def beside_plain(
            name: str, what: str, ours: glmjax.Loader, theirs: glmjax.Loader, first: int, cycle: int
        ) -> Case:
            peers = {"no stages": _steps(theirs, first, cycle)}
            work = _steps(ours, first, cycle)
            return Case(
                name,
                "loader",
                f"{shape}, {what}",
                work,
                peers,
                floor=written_rows(rows, LENGTH),
                batches=STEPS,
                target=TARGET,
                peer_batches=dict.fromkeys(peers, STEPS),
            )

        for name, config, pack in (
            ("causal", pangu, None),
            ("causal packed", pangu, LENGTH),
            ("glm", glm.preset("large_chinese", seq_length=LENGTH, sentence_ends=SENTENCE_ENDS), None),
        ):
            theirs = glmjax.Loader(plain, config, rows, pack=pack)
            ours = theirs.replace(source=staged, batch_size={0: rows // 4, starts[1]: rows})
            yield beside_plain(name, f"stage {STAGES}", ours, theirs, late, 10**4)

        cycle = max(tokens // (2 * LENGTH * rows * STEPS), 1)  # within the epoch that the short rows began
        # Both read the same text. If they shared a corpus, only the first would map and check its blocks.
        in_order = glmjax.Loader(glmjax.Corpus.open(folder), pangu, rows, order="sequential", steps=10**9)
        configs = {0: pangu.replace(seq_length=LENGTH // 4), 2: pangu}
        longer = in_order.replace(source=glmjax.Corpus.open(folder), config=configs)
        yield beside_plain("causal", "after shorter rows", longer, in_order, 2, cycle)
        packed = glmjax.Loader(corpus, pangu, rows, pack=LENGTH)
        yield beside_plain(
            "causal packed", "after shorter rows", packed.replace(pack={0: LENGTH // 4, 2: LENGTH}), packed, 2, cycle
        )

        lengths = {start: pangu.replace(seq_length=64 + 4 * number) for number, start in enumerate(starts)}
        peers = unequal({"no stages": lambda _: glmjax.Loader(plain, pangu, rows, steps=10**9)[late]}, "one stage")
        for what, configs in (("weights", {0: pangu}), ("weights and lengths", lengths)):

            def opened(_: int, configs: dict[int, causal.Config] = configs) -> object:
                return glmjax.Loader(staged, configs, rows, steps=10**9)[late]

            yield Case("causal", "open", f"10⁹ steps, {STAGES} stages of {what}", opened, peers)
