"""Every recipe's `load` takes what people hold."""

import gzip
import json

import pytest

import glmjax
from glmjax import chatglm, cloze, cpm2
from tests.tasks.helpers import write_lines

PAIRS = [{"prompt": f"Why {n}?", "answer": "So."} for n in range(40)]
TALKS = [
    {"messages": [{"role": "user", "content": f"{n}"}, {"role": "assistant", "content": "So."}]} for n in range(40)
]
REVIEWS = [{"sentence": f"Film {n}.", "label": n % 2} for n in range(40)]
NEWS = [{"text": f"第{n}天", "summary": "雨"} for n in range(40)]
LCSTS = cpm2.preset("lcsts", tokenizer=glmjax.load_tokenizer())
TASKS = [(cloze, cloze.preset("sst2"), REVIEWS), (cpm2, LCSTS, NEWS)]


@pytest.mark.parametrize(
    ("recipe", "config", "records"),
    [(chatglm, chatglm.preset("v2"), PAIRS), (chatglm, chatglm.preset("v3"), TALKS), *TASKS],
)
def test_records_datasets_globs_and_urls_give_the_examples_of_a_file(recipe, config, records, tmp_path):
    import datasets
    import fsspec

    path = write_lines(tmp_path / "part-1.jsonl", *records)
    with fsspec.open(url := f"memory://{tmp_path.name}/a.jsonl.gz", "wb") as file:
        file.write(gzip.compress(path.read_bytes()))
    dataset = datasets.Dataset.from_list(records)
    sources = (
        records,
        iter(records),
        dataset,
        dataset.to_iterable_dataset(),
        f"{tmp_path}/part-*",
        tmp_path.glob("*"),
        url,
    )
    assert {recipe.load(source, config).digest for source in sources} == {recipe.load(path, config).digest}
    with pytest.raises(ValueError, match="<list> holds no example: skipped 40"):
        recipe.load([dict.fromkeys(record) for record in records], config, skip_bad=glmjax.host.files.BadRecords())


@pytest.mark.parametrize(("recipe", "config", "records"), TASKS)
def test_a_task_reads_its_own_split_only(recipe, config, records, tmp_path):
    import datasets

    splits = {"train": records[:30], "validation": records[30:]}
    for name, rows in splits.items():
        (tmp_path / f"{name}-00000-of-00001.json").write_text(json.dumps(rows))
    both = datasets.DatasetDict({name: datasets.Dataset.from_list(rows) for name, rows in splits.items()})
    for split, rows in zip(("train", "dev"), splits.values(), strict=True):
        own = config.replace(data_split=split)
        assert recipe.load(both, own).digest == recipe.load(tmp_path, own).digest == recipe.load(rows, own).digest


@pytest.mark.parametrize(
    "names", [("train.json", "dev.json"), ("wiki.train.txt", "wiki.test.txt"), ("Train/a", "val/a")]
)
def test_a_folder_of_splits_is_never_trained_on_whole(names, tmp_path):
    for name in (*names, "train.log"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        write_lines(tmp_path / name, *PAIRS)
    with pytest.raises(ValueError, match=r"holds the splits .*train.*must not be mixed"):
        chatglm.load(tmp_path, chatglm.preset("v2"))
    with pytest.warns(UserWarning, match="train.log"):
        assert len(chatglm.load(f"{tmp_path}/*", chatglm.preset("v2"))) == 80
