"""A small run of every preset, built through public names alone, on model-written data."""

import functools
import json
from pathlib import Path

import glmjax
from glmjax import causal, chatglm, cloze, cpm2, denoise, generate, glm, scoring, seq2seq, xl

FOLDER = Path(__file__).parent
RECORDS = json.loads((FOLDER / "records.json").read_text(encoding="utf-8"))
TOKENIZER = glmjax.load_tokenizer()


@functools.cache
def corpus():
    lines = glmjax.sample_text().read_text(encoding="utf-8").splitlines()
    texts = [json.loads(line)["text"][: 20 + 17 * number] for number, line in enumerate(lines)]
    return glmjax.Corpus.from_lists(TOKENIZER.encode(texts), tokenizer=TOKENIZER)


def file(folder, name):
    path = folder / f"{name}.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in RECORDS[name]))
    return path


def documents(config, **options):
    return lambda folder: glmjax.Loader(corpus(), config(), 8, seed=3, **options)


def examples(recipe, data, config, **options):
    return lambda folder: glmjax.Loader(
        recipe.load(file(folder, data), config, TOKENIZER), config, 4, seed=3, **options
    )


def of_corpus(recipe, name, loader=None, **options):
    return documents(lambda: recipe.preset(name, corpus=corpus(), **{"seq_length": 48} | options), **loader or {})


def published(recipe, name, **options):
    """Keep the preset's own special ids."""
    return lambda folder: glmjax.Loader(
        glmjax.Corpus.from_lists(corpus()), recipe.preset(name, seq_length=48, **options), 8, seed=3
    )


def with_tasks(folder):
    config = glm.preset("base", corpus=corpus(), seq_length=96, multi_task_ratio=0.5, bert_prob=0)
    tasks = cloze.preset("sst2", like=config)
    mixture = glmjax.Mixture({"sst2": cloze.load(file(folder, "sst2"), tasks, TOKENIZER)}, temperature=0.8)
    return glmjax.Loader(corpus(), config, 8, tasks=(mixture, tasks))


def mixed(folder):
    other = glmjax.Corpus.from_lists([range(100, 160), range(200, 230)])
    config = causal.preset("pangu", corpus=corpus(), seq_length=48)
    return glmjax.Loader(glmjax.Mixture({"a": corpus(), "b": other}, [3, 1]), config, 8, seed=3, blank_seed=4)


def from_rows(folder):
    pairs = glmjax.Pairs.from_lists([[11, 12], [13], [14, 15, 16]], [[21, 22], [23], [24]])
    return glmjax.Loader(pairs, chatglm.preset("v1", **SHORT), 4)


class Windows(denoise.Config):
    """A user's own objective. Its saved states carry the name of this module."""


@denoise.recipe(Windows, glmjax.Rows, random=True)
def blank_windows(config, row, stream):
    start = 1 + denoise.below(stream.fork("row", row.index).bits("start"), 8)
    return denoise.blank(config, row, start[None], (row.lengths > 12)[None] * 3)


def chat(name, data="pairs", loader=None, **options):
    return examples(chatglm, data, chatglm.preset(name, **SHORT | options), **loader or {})


def of_ids(name, pack=None, **options):
    """Cut the corpus's documents into conversations, or into prompts with one to three answers."""

    def loader(folder):
        config, texts = glmjax.chat.preset(name, seq_length=48, **options), [ids[:20] for ids in corpus()]
        rows = glmjax.chat.Chats.from_lists(texts, [ids % 3 > 0 for ids in texts])
        if config.grouped or config.phase == "eval":
            answers = [[ids[8:12], ids[12:17], ids[17:]][: 1 + at % 3 * config.grouped] for at, ids in enumerate(texts)]
            rows = glmjax.chat.Chats.from_groups([ids[:8] for ids in texts], answers)
        return glmjax.Loader(rows, config, 4, seed=3, pack=pack)

    return loader


def cpm(name, data=None, loader=None, **options):
    return examples(cpm2, data or name, cpm2.preset(name, tokenizer=TOKENIZER, **options), **loader or {})


def texts(name):
    """Cut records of one kind from the sample's first lines."""
    lines = [json.loads(line)["text"] for line in glmjax.sample_text().read_text(encoding="utf-8").splitlines()[:6]]
    fields = {
        "pairs": lambda text: {"source": text[:30], "target": text[30:36]},
        "choices": lambda text: {"context": text[:30], "choices": [text[30:34], text[:2]], "label": 0},
        "texts": lambda text: {"text": text[:40]},
        "prompts": lambda text: {"prompt": text[:12]},
    }
    return list(map(fields[name], lines))


def used(recipe, name, data, loader=None, **options):
    def make(folder):
        config = recipe.preset(name, tokenizer=TOKENIZER, **options)
        return glmjax.Loader(recipe.load(texts(data), config, TOKENIZER), config, 4, seed=3, **loader or {})

    return make


def staged(folder):
    other = glmjax.Corpus.from_lists([range(100, 160), range(200, 230)])
    mixture = glmjax.Mixture({"a": corpus(), "b": other}, stages={0: [3, 1], 500: [1, 3]})
    config = causal.preset("pangu", corpus=corpus(), seq_length=48)
    return glmjax.Loader(mixture, {0: config, 700: config.replace(seq_length=24)}, {0: 8, 900: 4}, seed=3)


SHORT = {"max_source_length": 32, "max_target_length": 8}
GLM = ("large", "roberta_large", "10B", "10B_longer", "10B_chinese", "10B_chinese_longer", "large_chinese")
CPM2 = ("c3", "ccpm", "lcqmc", "math", "lcsts", "wmt", "adgen", "kdconv", "sogoulog")
CLOZE = (
    "mnli",
    "cola",
    "mrpc",
    "qnli",
    "qqp",
    "sst2",
    "agnews",
    "yelp-polarity",
    "yelp-full",
    "yahoo",
    "squad",
    "race",
)
RUNS = {
    **{f"glm {name}": published(glm, name, sentence_ends=(46, 258)) for name in GLM},
    "glm base": of_corpus(glm, "base"),
    "glm masked_lm": of_corpus(glm, "base", masked_lm=True),
    "glm encoder_decoder": of_corpus(glm, "base", encoder_decoder=True, isolate_documents=True),
    "glm tasks": with_tasks,
    "glm valid": of_corpus(glm, "base", {"part": "valid", "split": "1,1"}),
    "glm epochs": of_corpus(glm, "base", {"epochs": 2}),
    "generate": used(generate, "glm", "prompts", seq_length=48, out_seq_length=8),
    "seq2seq packed": used(seq2seq, "summary", "pairs", {"pack": 96}, src_seq_length=48, tgt_seq_length=8),
    "seq2seq infill": used(seq2seq, "infill", "texts", src_seq_length=48),
    "choices": used(cloze.choices, "zero-shot", "choices", seq_length=48),
    "scoring": used(scoring, "text", "texts", seq_length=24),
    "causal stages": staged,
    **{f"causal {name}": published(causal, name) for name in ("pangu", "pangu_multilingual")},
    "causal megatron": of_corpus(causal, "megatron"),
    "causal packed": of_corpus(causal, "megatron", {"pack": 64}),
    "causal mixed": mixed,
    **{f"denoise {name}": published(denoise, name) for name in ("prefix_lm", "ul2", "fim")},
    "denoise t5": of_corpus(denoise, "t5"),
    "denoise own": documents(lambda: Windows(**denoise.preset("t5", corpus=corpus(), seq_length=48).as_dict())),
    "xl": documents(lambda: xl.Config(eos_id=1, seq_length=16, mem_length=8, loader_scatter=2)),
    "xl without memory": documents(lambda: xl.Config(eos_id=1, seq_length=16), epochs=1),
    **{f"chatglm {name}": chat(name) for name in ("v1", "v2", "v3", "v4")},
    **{f"chatglm {name} eval": chat(name, phase="eval") for name in ("v1", "v2")},
    **{f"chatglm {name} packed": chat(name, loader={"pack": 96}) for name in ("v1", "v2")},
    "chatglm v3 messages": chat("v3", "messages"),
    "chatglm v4 messages packed": chat("v4", "messages", {"pack": 96}, loss_per="example"),
    "chatglm rows": from_rows,
    "chat packed": of_ids("sft", 64, loss_per="example"),
    "chat eval": of_ids("sft", phase="eval"),
    "chat preference packed": of_ids("preference", 64),
    "chat preference separate": of_ids("preference", share_prompt=False),
    **{f"cpm2 {name}": cpm(name) for name in CPM2},
    "cpm2 c3 prompts": cpm("c3", prompt_len=12, mask_prompt2token=True),
    "cpm2 lcqmc infer": cpm("lcqmc", do_infer=True),
    "cpm2 lcsts packed": cpm("lcsts", loader={"pack": (48, 24)}, prompt_len=2),
    "cpm2 sogoulog test": cpm("sogoulog", "sogoulog_test", split="test"),
    **{
        f"cloze {name}": examples(cloze, name, cloze.preset(name, tokenizer=TOKENIZER, seq_length=96)) for name in CLOZE
    },
}
