"""GLM-130B's options, its loader, its multi-task rows and the commands."""

import json

import jax
import numpy as np
import pytest

import glmjax
from glmjax import Corpus, Loader, Pairs, Status, glm
from glmjax.cli import main
from glmjax.glm import glm130b
from glmjax.study import fingerprint, survey

KEY = np.uint32([0, 0])
SMALL = glm130b.Config(seq_length=24, samples=2, mask_id=1, gmask_id=2, eod_id=3, sop_id=4, eop_id=5)


def test_the_ids_follow_a_vocabulary():
    published, tokenizer = glm.preset("130B"), glmjax.load_tokenizer()
    assert (published.mask_id, published.gmask_id, published.sop_id, published.eop_id) == (
        150000,
        150001,
        150004,
        150005,
    )
    assert published.full_rows and published.num_positions == 2048
    corpus, size = Corpus.from_lists([range(10, 90)] * 30, tokenizer=tokenizer), tokenizer.vocabulary.size
    config = glm.preset("130B", corpus=corpus)
    assert config == glm.preset("130B", tokenizer=tokenizer)
    assert config.mask_id == size and config.eop_id < config.vocab_size <= size + 768
    with pytest.raises(ValueError, match="mask_id=1 is an id of text"):
        Loader(corpus, SMALL, 2)
    with pytest.raises(ValueError, match="sop_id=7 is an id of text"):
        glm.preset("130B", corpus=corpus, sop_id=7)
    with pytest.raises(ValueError, match="tokenizer="):
        glm130b.load_tasks("pairs.jsonl", SMALL, tokenizer)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"samples": 3}, "must divide seq_length"),
        ({"seq_length": 8}, "at least 3 tokens"),
        ({"length_per_sample": 2000}, "full_rows=False"),
        ({"length_per_sample": 2001, "full_rows": False}, "must divide length_per_sample"),
        ({"positions": "3d"}, "unknown positions"),
        ({"eop_id": 150004}, "must all differ"),
        ({"bert_prob": 1}, "unknown option"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        glm.preset("130B", **options)


def test_an_epoch_holds_all_the_text_in_full_pieces():
    corpus = Corpus.from_lists([range(10, 40), range(40, 65)])
    rows, _ = Loader(corpus, SMALL, 4, part="all", order="sequential")[0]
    joined = [*range(10, 40), 3, *range(40, 65), 3]
    assert rows.lengths.tolist() == [23, 23, 23, 0]
    assert rows.tokens[:3].tolist() == [joined[:23], joined[23:46], joined[-23:]]
    short, _ = Loader(Corpus.from_lists([[11, 12]]), SMALL, 1, part="all")[0]
    assert short.tokens[0, : short.lengths[0]].tolist() == [11, 12, 3]


def test_a_prompt_may_hold_its_blank_and_keeps_its_cue():
    prompts, answers = [[11, 1, 12], range(30, 50), [13]], [[21, 22], [23], range(50, 70)]
    examples = glm130b.load_tasks(Pairs.from_lists(prompts, answers, cue_length=1), SMALL)
    batch = jax.device_get(glmjax.collate(SMALL, examples.take(np.array([0, 1, -1])), KEY))
    assert batch.tokens[0, :18].tolist() == [11, 1, 12, 4, 21, 22, *range(30, 38), 49, 1, 4, 23]
    assert batch.targets[0, 3:6].tolist() == [21, 22, 5]
    assert batch.positions[0, :18].tolist() == [0, 1, 2, 1, 1, 1, *range(12)]
    assert batch.targets[1, :12].tolist() == [13, 1, *range(50, 60)]
    assert batch.lengths.tolist() == [18, 12, 0] and batch.status.tolist() == [Status.CUT, Status.CUT, Status.FILLER]
    assert batch.weights.sum(1) == pytest.approx([24, 24, 0], rel=1e-5)
    with pytest.raises(ValueError, match="samples=4"):
        glmjax.collate(SMALL.replace(samples=4), examples.take(np.array([0])), KEY)


@pytest.fixture
def mixed(tmp_path):
    """A run on text with one step of tasks in four."""
    lines = [json.dumps({"prompt": f"{n} + 1 =", "answer": str(n + 1)}) for n in range(81)]
    (tmp_path / "pairs.jsonl").write_text("\n".join(lines))
    corpus = Corpus.from_lists([range(10, 120)] * 40, tokenizer=glmjax.load_tokenizer())
    config = glm.preset("130B", corpus=corpus, seq_length=128, multi_task_ratio=0.25)
    return Loader(corpus, config, 4, tasks=(glm130b.load_tasks(tmp_path / "pairs.jsonl", config), config))


def test_tasks_take_their_share_of_the_steps_and_resume(mixed):
    steps = [step for step in range(40) if isinstance(mixed[step][0], glm130b.TaskRows)]
    assert len(steps) == 10 and "pairs.jsonl, line" in str(mixed.origins(steps[0])[0][0])
    saved = json.loads(json.dumps(mixed.state(17)))
    assert mixed.replace(world_size=2).resume(saved) == 17
    others = glm130b.load_tasks(Pairs.from_lists([[11]] * 81, [[12]] * 81), mixed.config)
    with pytest.raises(ValueError, match="tasks"):
        mixed.replace(tasks=(others, mixed.config)).resume(saved)


def test_tasks_from_another_tokenizer_are_refused(mixed):
    corpus = Corpus.from_lists([range(10, 120)] * 40)
    corpus.tokenizer_digest = "another tokenizer's"
    with pytest.raises(ValueError, match="source and tasks were made with different tokenizers"):
        mixed.replace(source=corpus)


@pytest.mark.slow
@pytest.mark.pinned
def test_a_mixed_run_is_surveyed_and_pinned(mixed):
    found = survey(mixed, range(40))
    assert list(found.objectives) == ["mask", "gmask", "multi-task"] and found.mix["multi-task"] == 0.25
    assert all(found.loss_shares[name] == pytest.approx(share, rel=1e-5) for name, share in found.mix.items())
    assert found.objectives["gmask"].mask_ratio == pytest.approx(0.6, abs=0.08)
    assert found.objectives["mask"].span_length == pytest.approx(3.16, abs=0.4)
    batches = [glmjax.collate(mixed.config, *mixed[step]) for step in range(4)]
    assert fingerprint(jax.tree.map(lambda *steps: np.stack(steps), *batches)) == "1f0f7f2a2b8b5f97"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("show", "[sop]"),
        ("check --seeds 1 --steps 0:4", "padding: 0.0% of the places"),
        ("export --trainer glm-130b --out out --steps 0:2", "attention_mask, task_type"),
        ("fingerprint --steps 0:2", ""),
    ],
)
def test_the_commands(line, wanted, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit) as stop:
        main([*line.split(), str(glmjax.sample_text()), "--preset", "glm-130B", "--set", "seq_length=256"])
    printed = "".join(capsys.readouterr())
    assert stop.value.code == 0 and printed and wanted in printed
