"""Conversations and prompts as batches, against a layout in plain Python."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import glmjax
from glmjax import Status, chat
from glmjax.chat import Chats
from glmjax.chat.rows import ScoredSpans
from glmjax.core.recipe import recipe_of
from glmjax.host.cuts import CutWarning, report_cuts
from glmjax.host.ragged import Ragged
from tests.tokenizers.tools import named_tokens

SFT = chat.preset("sft", seq_length=8, pad_id=99)
TALKS = st.lists(st.lists(st.sampled_from([0, 0, 1, 1, 0.5]), min_size=1, max_size=11), min_size=1, max_size=6)


def talks(weights):
    return Chats.from_lists([np.arange(len(each)) + 100 * (at + 1) for at, each in enumerate(weights)], weights)


def segments(batch):
    """Return each segment's tokens, scored targets, weights and positions, sorted."""
    batch, found = jax.device_get(batch), []
    for row, numbers in enumerate(batch.segments):
        for own in (numbers == number for number in range(1, numbers.max() + 1)):
            arrays = batch.tokens, batch.targets * (batch.weights > 0), batch.weights, batch.positions
            found.append([array[row, own].tolist() for array in arrays])
    return sorted(found)


def widened(rows):
    """Give all tables one width, so that every example of a property test runs one compiled program."""
    tables = {name: np.pad(getattr(rows, name), [(0, 0), (0, 64)])[:, :64] for name in rows.RAGGED if "span" in name}
    return rows.replace(**tables)


@given(TALKS)
def test_any_weights_land_on_the_positions_that_predict_them(weights):
    expected = []
    for at, each in enumerate(weights):
        tokens, shifted = [100 * (at + 1) + index for index in range(len(each[:8]))], [*each[1:8], 0]
        targets = [(token + 1) * (weight > 0) for token, weight in zip(tokens, shifted, strict=True)]
        expected.append([tokens, targets, shifted, list(range(len(tokens)))])
    rows = talks(weights)
    alone = glmjax.collate(SFT, widened(talks(weights + [[]] * (6 - len(weights)))))
    assert segments(alone) == expected
    assert alone.has(Status.CUT)[: len(rows)].tolist() == [len(each) > 8 for each in weights]
    assert alone.has(Status.NO_LOSS)[: len(rows)].tolist() == [not any(each[1:8]) for each in weights]
    packed = glmjax.pack(SFT, rows, 20, rows=6)
    assert segments(glmjax.collate(SFT, packed.replace(examples=widened(packed.examples)))) == expected


def test_loss_per_example_keeps_a_replys_own_weight():
    batch = glmjax.collate(SFT.replace(loss_per="example"), talks([[0, 1, 1, 0, 0.5, 0.5]]))
    assert batch.weights.tolist() == [[0.25, 0.25, 0, 0.125, 0.125, 0, 0, 0]]
    assert batch.tokens[0, 6:].tolist() == [99, 99] and batch.mask.form == "causal"


def test_a_cut_made_on_loading_is_flagged_and_counted():
    spans = ScoredSpans([1, 1], [3, 3], [1, 1], [1, 1])
    examples = Ragged(Chats.joined(np.arange(6), [3, 3], spans, removed=[0, 20]))
    assert glmjax.collate(SFT, examples.take(np.array([0, 1, -1]))).status.tolist() == [0, Status.CUT, Status.FILLER]
    with pytest.warns(CutWarning, match="1 of 2 examples .* seq_length=23 would"):
        report_cuts(examples, SFT)


def test_packed_tables_stay_small_and_hold_every_epoch():
    weights = [[0] * 40 + [1, 0] * (at % 3) + [1] * (20 - 2 * (at % 3)) for at in range(32)]
    config = SFT.replace(seq_length=64)
    loader = glmjax.Loader(talks(weights), config, batch_size=8, pack=256)
    for step in range(3):
        assert loader[step][0].examples.span_starts.shape == (8, 16)
        assert glmjax.collate(config, *loader[step]).weights.sum() == np.sum(weights)


def test_evaluation_keeps_the_end_of_the_prompt_and_the_whole_reference():
    rows = Chats.from_groups([[1, 2, 3, 4, 5], [6]], [[range(10, 19)], [[20]]])
    batch = glmjax.collate(chat.preset("sft", seq_length=4, phase="eval"), rows)
    assert batch.tokens.tolist() == [[2, 3, 4, 5], [6, 0, 0, 0]] and batch.status.tolist() == [Status.CUT, 0]
    assert batch.extras["references"][:, :10].tolist() == [[*range(10, 19), 0], [20] + [0] * 9]
    assert batch.extras["reference_lengths"].tolist() == [9, 1] and batch.for_generation and not batch.weights.any()


def test_only_tokens_are_checked_against_the_vocabulary():
    config, rows = chat.Config(seq_length=8, vocab_size=3), Chats.from_lists([[1, 2, 1, 2, 1]], [[0, 0, 0, 0, 7]])
    assert glmjax.collate(config, glmjax.pack(config, rows, 8)).weights.sum() == 7
    with pytest.raises(ValueError, match="has the id 3"):
        glmjax.collate(config, Chats.from_lists([[1, 3]]))


def test_a_preset_takes_its_ids_from_the_tokenizer_and_refuses_another(tmp_path):
    tokenizer = glmjax.load_tokenizer(named_tokens(tmp_path, "<s>", "<|endoftext|>", words=("a", "b")))
    config = chat.preset("sft", tokenizer=tokenizer)
    assert (config.pad_id, config.vocab_size) == (1, tokenizer.vocabulary.size)
    with pytest.raises(ValueError, match="another vocabulary"):
        recipe_of(config).check_vocabulary(glmjax.load_tokenizer().vocabulary, "mine", "a remedy")


def test_template_options_are_hashable_and_plain():
    config = chat.preset("sft", template_kwargs={"b": [1], "a": False}, enable_thinking=False)
    assert config == chat.Config(template_kwargs='{"a": false, "b": [1]}', enable_thinking=False)
    assert config.template_variables == {"a": False, "b": [1], "enable_thinking": False}


PAIR = Chats.from_groups([[1, 2]], [[[3, 4], [5]]])
PREFERENCE = chat.preset("preference", seq_length=5)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: glmjax.collate(SFT, PAIR), "use 'preference'"),
        (lambda: glmjax.collate(PREFERENCE, talks([[1]])), "needs prompts with answers"),
        (lambda: glmjax.Loader(PAIR, PREFERENCE, 1), "example 0 takes 6 tokens, more than seq_length=5"),
        (lambda: glmjax.pack(PREFERENCE, PAIR, 16), "example 0 takes 6 tokens, more than seq_length=5"),
        (lambda: glmjax.pack(SFT.replace(overlong="drop"), talks([[1] * 9]), 16), "takes 9 tokens"),
        (lambda: glmjax.pack(SFT.replace(phase="eval"), PAIR, 16), "one prompt a row"),
        (lambda: chat.preset("sft", share_prompt=False), "is for groups"),
        (lambda: chat.preset("preference", replies="last"), "has no effect"),
        (lambda: chat.preset("preference", phase="eval"), "preset 'sft'"),
        (lambda: chat.preset("sft", date="today"), "date must be a day"),
        (lambda: chat.preset("sft", template_kwargs="[1]"), "dict of JSON values"),
        (lambda: Chats.from_lists([[1, 2]], [[1]]), "one number for each token"),
        (lambda: Chats.from_lists([[1, 2]], [[-100, 2]]), "labels != -100"),
        (lambda: Chats.from_groups([[1]], [[[2]]], [[float("nan")]]), "finite"),
        (lambda: Chats.from_groups([[]], [[[2]]]), "at least one token"),
        (lambda: Chats.from_groups([[1]], []), "1 prompts and 0 lists"),
    ],
)
def test_mistakes_are_refused(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
