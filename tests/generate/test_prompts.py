"""Blanks are explicit, prompts that fit no row are refused, and presets follow the model."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import glmjax
from benchmarks import generation
from glmjax import Pairs, Status, generate, glm
from glmjax.generate import GMASK, MASK, SMASK
from glmjax.host.files import BadRecords
from glmjax.interop import to_numpy
from tests import reference

TOKENIZER = glmjax.load_tokenizer()
CONFIG = generate.preset(tokenizer=TOKENIZER, task_mask=True, seq_length=16, max_blanks=2)
IDS = CONFIG.ids


def lists(pairs):
    return [row[:length].tolist() for row, length in zip(pairs.prompts, pairs.prompt_lengths, strict=True)]


@given(st.lists(st.sampled_from(["a", " ", "[MASK]", "[gMA", "SK]", "河", 7, MASK, SMASK, GMASK]), max_size=8))
def test_only_marks_are_blanks_and_text_survives(parts):
    (ids,) = lists(generate.encode([parts], CONFIG.replace(seq_length=99, max_blanks=8)))
    marks = {MASK: IDS.MASK, SMASK: IDS.sMASK, GMASK: IDS.gMASK, 7: 7}
    assert ids == [id_ for part in parts for id_ in ([marks[part]] if part in marks else TOKENIZER.encode([part])[0])]


def test_spelled_blanks_are_asked_for():
    rows = generate.encode(["a[MASK]b[gMASK]", "[xMASK]"], CONFIG.replace(spelled_blanks=True))
    assert lists(rows) == [[97, IDS.MASK, 98, IDS.gMASK], list(b"[xMASK]")]


def test_the_space_before_a_blank_goes_with_its_word(tmp_path):
    tokenizers = pytest.importorskip("tokenizers")
    model = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0, "Ġa": 1, "Ġ": 2, "?": 3}, "?"))
    model.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    model.save(str(path := tmp_path / "tokenizer.json"))
    config = generate.preset(tokenizer=path)
    assert lists(generate.encode([["a ", MASK, " a "], "a "], config, path)) == [[0, config.ids.MASK, 1, 2], [0]]


def test_text_that_a_tokenizer_reads_as_a_blank_is_refused():
    config = generate.preset(special_ids=glm.SpecialIds.after(5000).replace(MASK=ord("_")))
    with pytest.raises(ValueError, match=r"prompts\[1\]: the tokenizer reads some of the prompt's text as a blank"):
        generate.encode(["a", "a_b"], config)


@pytest.mark.parametrize(
    ("prompts", "options", "cause"),
    [
        (["a" * 13, "a" * 14], {}, r"prompts\[1\]: the prompt takes 17 tokens, more than seq_length=16"),
        ([[MASK] * 3], {}, "3 blanks, more than max_blanks=2"),
        ([[GMASK]], {"task_mask": False}, "gMASK needs a model trained with task_mask"),
        (["[MASK]"], {"layout": "hub"}, "no blank"),
        ([["a", None]], {}, "a part is text, an id"),
        ([[10**6]], {}, "an id"),
        (["a"], {"phase": "train"}, "takes a list of answers"),
        ("a", {}, "a list of prompts"),
        (["a", MASK], {}, "a list of prompts"),
        ({"prompt": "a"}, {}, "for records, load"),
    ],
)
def test_a_bad_prompt_is_named(prompts, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        generate.encode(prompts, CONFIG.replace(**options))


def test_a_file_loads_and_names_its_bad_lines(tmp_path):
    blank = {"blank": "sMASK"}
    prompts = [["a", blank], "a" * 20, ["a", {"blank": "mask"}], [True], {"blank": "MASK"}, " ", "[MASK]", [blank] * 3]
    path = tmp_path / "prompts.jsonl"
    path.write_text("".join(json.dumps({"prompt": prompt}) + "\n" for prompt in prompts))
    examples = generate.load(path, CONFIG, skip_bad=(bad := BadRecords()))
    assert sorted(error.line for error in bad.errors) == [2, 3, 4, 5, 6, 8]
    assert examples.origin(1).endswith("line 7")
    (rows, _), *others = glmjax.Loader(examples, CONFIG, batch_size=3)
    assert not others and lists(rows) == [[97, IDS.sMASK], list(b"[MASK]"), []]
    with pytest.raises(ValueError, match="line 7: the prompt takes 9 tokens"):
        glmjax.Loader(examples, CONFIG.replace(seq_length=8), batch_size=3)
    with pytest.raises(ValueError, match="holds no example"):
        generate.load([{"prompt": "a" * 20}], CONFIG, skip_bad=BadRecords())


def test_an_answer_to_train_on_is_cut_and_reported():
    config = generate.preset("hub", tokenizer=TOKENIZER, phase="train", seq_length=6, out_seq_length=3)
    records = [{"prompt": ["a", {"blank": "MASK"}], "answer": answer} for answer in ("xy", "xyz")]
    batch = glmjax.collate(config, generate.load(records, config).take(np.arange(2)))
    assert batch.targets[:, 4:7].tolist() == [[120, 121, IDS.eop], [120, 121, 122]]
    assert batch.status.tolist() == [0, Status.CUT] and batch.weights.sum() == 6


def test_glm_130b_prompts_are_those_of_its_generation_code():
    config = generate.preset("130B", seq_length=6, out_seq_length=2, max_blanks=1)
    mask, gmask, sop, eos = 150000, 150001, 150004, 20002
    batch = glmjax.collate(config, Pairs.from_lists([[11, mask, 12], [11, mask], [11], [mask, mask]]))
    assert batch.status.tolist() == [0, 0, 0, Status.FEWER_SPANS]
    columns = to_numpy(batch[:3], "glm-130b-generate")
    tokens = [[11, mask, 12, eos, sop], [11, mask, sop, eos, eos], [11, gmask, sop, eos, eos]]
    assert columns["tokens"].tolist() == tokens and columns["context_length"].tolist() == [5, 3, 3]
    assert columns["position_ids"].tolist() == [[0, 1, 2, 3, 1], [0, 1, 1, 0, 0], [0, 1, 2, 0, 0]]
    assert columns["target_position_ids"].tolist() == [[1, 1], [1, 1], [3, 4]]
    assert columns["attention_mask"][1, :3].sum(1).tolist() == [3, 3, 2]
    with pytest.raises(ValueError, match="export it to 'glm-130b-generate'"):
        to_numpy(batch, "glm-hub")
    answered = glmjax.collate(config.replace(phase="train"), Pairs.from_lists([[11, mask], [11]], [[21], [21]]))
    assert answered.positions[:, :4].tolist() == [[0, 1, 1, 1], [0, 1, 2, 3]]


def test_presets_follow_the_model():
    like = glm.preset("10B", tokenizer=TOKENIZER, seq_length=64, max_position_embeddings=64)
    config = generate.preset(like=like)
    assert (config.ids, config.task_mask, config.seq_length, config.out_seq_length) == (like.ids, True, 64, 63)
    with pytest.raises(ValueError, match="65 positions"):
        generate.preset(like=like, out_seq_length=64)
    with pytest.raises(ValueError, match="leave the name out"):
        generate.preset("130B", like=like)
    like = glm.preset("130B", tokenizer=TOKENIZER)
    config = generate.preset("130B", tokenizer=TOKENIZER)
    assert (config.ids.gMASK, config.ids.eos, config.vocab_size) == (like.gmask_id, like.eod_id, like.vocab_size)
    assert config.seq_length + config.out_seq_length == like.seq_length


def test_the_chinese_tokenizer_gives_its_published_ids():
    path = reference.data("glm/cog-pretrain.model")
    config = generate.preset(like=glm.preset("large_chinese", tokenizer=path))
    (ids,) = lists(generate.encode([["凯旋门位于", MASK, "。[MASK]"]], config, path))
    assert ids.count(50003) == 1 and config.blank_id("gMASK") == 50009


@pytest.mark.slow
def test_the_originals_model_and_code_write_what_decoding_does():
    import torch

    from tests.interop import original_glm

    ids = glm.SpecialIds.after(40)
    config = generate.preset(special_ids=ids, vocab_size=48, task_mask=True, seq_length=16, out_seq_length=4)
    prompts = [[1, ids.MASK, 2, 3, ids.sMASK, 4], [5, 6, ids.gMASK], [ids.MASK, ids.MASK, 7, 8, 9, ids.MASK, 10, 11]]
    batch = glmjax.collate(config, Pairs.from_lists(prompts))
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = original_glm.model(config).requires_grad_(False)
    for weight in network.parameters():
        weight *= 30 if weight.ndim == 2 else 1  # so that a wrong key or position changes the likeliest id
    network.word_embeddings.weight[ids.eop] *= 3  # so that some answers end
    network.transformer.max_memory_length = 99

    def run(inputs, memory):
        tokens, positions, visible = (torch.tensor(np.asarray(each)).long() for each in inputs[:3])
        return network(tokens, positions, visible[:, None, :, : int(inputs.slot) + tokens.shape[1]], *memory)

    state = generate.Decoding.start(batch)
    _, *memory = run(state.prompt, [])
    while not state.done.all():
        logits, *memory = run(state.next, memory)
        state = state.advance(logits[:, 0].argmax(1).numpy())
    assert state.cut.any() and not state.cut.all()

    sample, nothing = generation.original_module().sample_sequence, torch.zeros(1, 0, dtype=torch.int64)
    tokenizer = SimpleNamespace(get_command=lambda _: SimpleNamespace(Id=ids.sop), DecodeIds=str)
    plain = {"temperature": 1, "top_p": 0, "frequency_penalty": 0, "presence_penalty": 0, "no_block_position": False}
    greedy = SimpleNamespace(**plain, top_k=1, block_lm=True, out_seq_length=config.out_seq_length)
    original, columns = generation.original_prompt(config), to_numpy(batch, "glm-generate").values()
    for prompt, fills, tokens, positions, end, blanks in zip(prompts, generate.fills(state), *columns, strict=True):
        theirs = [np.asarray(each).tolist() for each in original(prompt)]
        assert theirs == [[tokens[:end].tolist()], [positions[:, :end].tolist()], [end], *blanks[blanks >= 0]]
        _, *memory = network(*map(torch.tensor, theirs[:3]))
        for blank, fill in zip(theirs[3:], fills, strict=True):
            written, memory = sample(network, tokenizer, nothing, blank, greedy, "cpu", memory, [ids.eop, ids.eos])
            assert written.tolist() == [[ids.sop, *fill]]
            if len(fill) == config.out_seq_length:  # the original hides a cut answer's last token from later blanks
                _, *memory = network(*map(torch.tensor, ([fill[-1:]], [[[blank], [len(fill) + 1]]], [0])), *memory)
