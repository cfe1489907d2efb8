"""Fill-in-the-middle on rows that hold many documents."""

import jax
import numpy as np
import pytest

import glmjax
from glmjax import Status, denoise

CONFIG, ROWS = denoise.preset("fim", vocab_size=2**20), 128
FIRST = 40000


def documents(lengths):
    """Every id is new, so each can be followed into the batch."""
    return np.split(FIRST + np.arange(sum(lengths)), np.cumsum(lengths)[:-1])


def short(count):
    return np.random.default_rng(0).integers(7, 15, count).tolist()


def build(source):
    loader = glmjax.Loader(source, CONFIG, ROWS, epochs=1)
    batches = [jax.device_get(glmjax.collate(CONFIG, *step)) for step in loader]
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *batches)


def laid_out(batch):
    """Return each row's ids: its first token, and then its targets."""
    return np.hstack([batch.tokens[:, :1], batch.targets])


def check_half_are_rearranged_and_no_text_is_lost(batch, lengths):
    ids = laid_out(batch)
    np.testing.assert_array_equal(np.sort(ids[ids >= FIRST]), FIRST + np.arange(sum(lengths)))
    assert not batch.has(Status.FEWER_SPANS).any()
    ids = ids[(ids == CONFIG.eos_id).sum(1) > 20]
    number = (ids == CONFIG.eos_id).cumsum(1)
    third = 3 * number // number[:, -1:]  # the text after the last eos is left out
    for part in range(3):
        ends = (np.roll(ids, -1, 1) == CONFIG.eos_id) & (third == part)
        assert 0.46 < ((ids == CONFIG.fim_prefix_id) & (third == part)).sum() / ends.sum() < 0.54
    assert np.median(batch.lengths[batch.lengths > 0]) > 0.9 * CONFIG.seq_length


@pytest.mark.parametrize("lengths", [short(8000), [2000] * 200 + short(8000)], ids=["short", "long and short"])
def test_half_of_short_documents_are_rearranged_anywhere_in_the_row(lengths):
    check_half_are_rearranged_and_no_text_is_lost(build(glmjax.Corpus.from_lists(documents(lengths))), lengths)


def test_a_mixture_of_long_and_short_documents_serves_both():
    lengths = [2000] * 50 + short(8000)
    texts = documents(lengths)
    mixture = glmjax.Mixture([glmjax.Corpus.from_lists(texts[:50]), glmjax.Corpus.from_lists(texts[50:])])
    check_half_are_rearranged_and_no_text_is_lost(build(mixture), lengths)


def test_a_mixture_resumes_from_a_state_that_counted_its_full_rows():
    corpora = [glmjax.Corpus.from_lists([range(100, 100 + size)] * count) for size, count in ((2000, 5), (9, 900))]
    loader = glmjax.Loader(glmjax.Mixture(corpora), CONFIG, 8)
    state = loader.state(3)
    state["run"]["mixture"] = [["0", 21], ["1", 19]]  # as the first release saved it
    assert loader.resume(state) == 3


@pytest.mark.parametrize("stored_eos", [[], [CONFIG.eos_id]])
@pytest.mark.parametrize("text_length", [2, 5, 31])
def test_shorter_rows_hold_the_corpus_in_order_and_name_their_origins(stored_eos, text_length):
    texts = [text.tolist() for text in documents([1, 1, 1, 2, 5] * 40 + [70])]
    stored = [text + stored_eos for text in texts]
    corpus = glmjax.Corpus.from_lists(stored, loss_masks=[[id_ % 3 > 0 for id_ in text] for text in stored])
    config = denoise.preset("fim", vocab_size=2**20, seq_length=text_length + 3, max_infills=1, fim_rate=1)
    loader = glmjax.Loader(corpus, config, 1024, order="sequential")
    [(rows, _)] = loader
    real = np.arange(text_length) < rows.lengths[:, None]
    assert rows.tokens[real].tolist() == [id_ for text in texts for id_ in (*text, config.eos_id)]
    np.testing.assert_array_equal(rows.loss_mask[real], rows.tokens[real] % 3 > 0)
    assert (np.diff((rows.lengths > 0).astype(int)) <= 0).all()
    named = [id_ for row in loader.origins(0) for each in row for id_ in stored[each.document][each.start : each.stop]]
    assert named == [id_ for text in stored for id_ in text]


@pytest.mark.parametrize(
    ("config", "lengths"),
    [
        (CONFIG, [300] * 50 + short(12) + [300] * 50),
        (denoise.preset("fim", vocab_size=2**20, encoder_decoder=True), short(500)),
    ],
)
def test_rows_stay_full_where_markers_have_room(config, lengths):
    rows, _ = glmjax.Loader(glmjax.Corpus.from_lists(documents(lengths)), config, 8, order="sequential")[0]
    assert type(rows) is glmjax.Rows and (rows.lengths == config.row_length).all()


@pytest.mark.parametrize(
    ("count", "size", "share"),
    [(20, 24, 0.456), (36, 11, 0.5), (48, 10, 10 / 48), (244, 2, 8 / 244)],
    ids=["short of room", "short of table", "short of both", "tiny"],
)
def test_no_document_of_a_users_crowded_row_is_favoured(count, size, share):
    """`share` is the most that the room allows. For 20 documents it is the mean of min(heads, 10) / 20."""
    text = (FIRST + np.arange(count * size)).reshape(count, size)
    text[:, -1] = CONFIG.eos_id
    rows = glmjax.Rows.from_lists([text.ravel()] * 2048, CONFIG.row_length)
    batch = jax.device_get(glmjax.collate(CONFIG, rows, np.uint32([0, 0])))
    ids = laid_out(batch)
    assert (np.sort(ids)[:, -count * (size - 1) :] == text[:, :-1].ravel()).all()
    number = (ids == CONFIG.eos_id).cumsum(1)[ids == CONFIG.fim_prefix_id]
    np.testing.assert_allclose(np.bincount(number) / len(ids), np.full(count, share), atol=0.045)
    assert batch.has(Status.FEWER_SPANS).any() == (share < 0.5)
