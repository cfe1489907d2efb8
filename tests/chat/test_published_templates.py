"""Ids against `apply_chat_template`, and masks against TRL's training templates."""

import datetime

import pytest

import glmjax
from glmjax import chat
from glmjax.host.files import BadRecords
from glmjax.host.tokenizers import tokenizer_json
from tests.chat.models import calls, rows, says, talk

pytestmark = pytest.mark.slow
TOOLS = [{"type": "function", "function": {"name": "f", "description": "Finds <b>.", "parameters": {"type": "object"}}}]
SYSTEM = says("system", "Be brief.")
PLAIN = [
    talk("Hi", "Hello!"),
    talk(" 12345 你好\n", "It's  fine 😀 ", "And?", "再见。"),
    {"messages": [SYSTEM, *talk("a", "b", "c", "d", "e", "f")["messages"]]},
]
WITH_TOOLS = [
    talk("Find it.", calls(city="北京", days=2), says("tool", "Sun."), "Sunny.", "Thanks.", "Bye.", tools=TOOLS),
    {"messages": [SYSTEM, says("user", "Go."), calls(x=[1, None])], "tools": TOOLS},
]
REASONED = [
    talk("Hi", "Yes", "Why?", says("assistant", "So.", reasoning_content="Let me see.")),
    talk("Why?", "<think>\nHmm.\n</think>\n\nSo."),
    talk(
        "Go.",
        calls(x=1) | {"reasoning_content": "Call."},
        says("tool", "2"),
        says("assistant", "2.", reasoning_content="Done."),
        tools=TOOLS,
    ),
]
ALL = PLAIN + WITH_TOOLS + REASONED
KEEPS = dict.fromkeys(("glm4moe", "glm4_7", "glm5", "glm5_1", "glm5_2", "glm5_3", "qwen3"), ALL)
KEEPS |= {name: [*PLAIN, *WITH_TOOLS, REASONED[1]] for name in ("qwen2_5", "llama3_1", "llama3_2")}
KEEPS |= {name: [*PLAIN, REASONED[1]] for name in ("llama3", "smollm2", "smollm3")}


@pytest.fixture(scope="module")
def models():
    pytest.importorskip("trl")
    return pytest.importorskip("benchmarks.chat_models")


def applied(given, record, **options):
    return given.apply_chat_template(record["messages"], tools=record.get("tools"), **options)


@pytest.mark.parametrize("name", KEEPS)
def test_ids_and_masks_equal_those_of_transformers_and_trl(models, name):
    given, bad, today = models.stand_in(models.template(name)), BadRecords(), datetime.date.today()
    options = {"enable_thinking": True} if "enable_thinking" in given.chat_template else {}
    examples = chat.load(ALL, chat.Config(date=today, **options), given, skip_bad=bad)
    assert [record for at, record in enumerate(ALL, 1) if at not in [each.line for each in bad.errors]] == KEEPS[name]
    for record, (ids, spans) in zip(KEEPS[name], rows(examples), strict=True):
        closing = "<|observation|>" if "tool_calls" in record["messages"][-1] else "<|user|>"
        added = given.encode(closing) if "glm" in name else []
        assert ids == applied(given, record, **options)["input_ids"] + added or today != datetime.date.today()
        training = models.template(f"{name}_training")
        theirs = applied(given, record, chat_template=training, return_assistant_tokens_mask=True, **options)
        wanted = given.decode(
            [id_ for id_, on in zip(theirs["input_ids"], theirs["assistant_masks"], strict=True) if on]
        )
        scored = given.decode([id_ for start, stop, _ in spans for id_ in ids[start:stop]])
        if name == "qwen3":  # its training template adds empty reasoning to the history
            wanted, scored = (text.replace("<think>\n\n</think>\n\n", "") for text in (wanted, scored))
        assert scored == wanted.replace("<|im_end|>\n", "<|im_end|>")


@pytest.mark.parametrize("name", ["glm4moe", "glm4_7", "qwen3"])
def test_turns_pairs_and_prompts_equal_their_own_renderings(models, name):
    given = models.stand_in(models.template(name))
    tokenizer, added = glmjax.load_tokenizer(given), given.encode("<|user|>") * ("glm" in name)
    first, second = (says("assistant", text, reasoning_content=f"Think of {text}") for text in ("one.", "two."))
    record, other = talk("a", first, "b", second), talk("a", first, "b", "No.")
    whole, rejected = (applied(given, each)["input_ids"] + added for each in (record, other))
    turns = [ids for ids, _ in rows(chat.load([record], chat.Config(), tokenizer))]
    assert turns == [applied(given, talk("a", first))["input_ids"] + added, whole]
    pair = chat.load(
        [{"chosen": record["messages"], "rejected": other["messages"]}], chat.Config(grouped=True), tokenizer
    )
    [(ids, _)], (_, length) = rows(pair), pair.examples.answer_lengths[:2]
    assert ids == whole + rejected[-length:] and rejected[:-length] == whole[: len(rejected) - length]
    evaluation = chat.load([record], chat.Config(phase="eval"), tokenizer)
    [(ids, _)], length = rows(evaluation), evaluation.examples.answer_lengths[0]
    assert ids[:-length] == applied(given, talk("a", first, "b"), add_generation_prompt=True)["input_ids"]


def test_smollm2s_own_folder_gives_its_ids_with_and_without_tiktoken(models, monkeypatch):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    folder = models.huggingface_hub.snapshot_download(name, allow_patterns=["tokenizer*.json"])
    # AutoTokenizer would give GPT-2's class, which splits digits otherwise than the model's tokenizer.json says.
    given, tokenizer = models.transformers.PreTrainedTokenizerFast.from_pretrained(name), glmjax.load_tokenizer(folder)
    records = [*PLAIN, talk("x \x04 1", "\nA  7\U00031350")]
    for worth in (10**9, 0):
        monkeypatch.setattr(tokenizer_json, "WORTH_TIKTOKEN", worth)
        found = [*rows(chat.load(records, chat.Config(), tokenizer))]
        assert [ids for ids, _ in found] == [applied(given, record)["input_ids"] for record in records]
        ids, [(start, stop, _)] = found[-1]
        assert given.decode(ids[start:stop]).lstrip("\n").startswith("A  7") and ids[stop - 1] == 2
    assert tokenizer._byte_pairs
