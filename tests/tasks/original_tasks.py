"""A task's examples as GLM's own readers and patterns give them, from the modelscope package, and as ours do."""

import functools
import types
from typing import NamedTuple

from benchmarks import peers
from benchmarks.cloze_original import FOLDER, _modules
from glmjax import cloze
from glmjax.cloze.tasks import candidates
from glmjax.host.files import choose_split
from glmjax.host.templates.filling import examples_of, fill, records_of
from glmjax.host.templates.template import BLANK, FIRST, FIXED, SECOND

_PACKAGE = "modelscope.models.nlp.mglm"
_TOKENIZER = types.SimpleNamespace(get_command=lambda name: types.SimpleNamespace(Id=0))


class Shown(NamedTuple):
    """An example in one pattern. Equal parts give equal ids with any tokenizer."""

    parts: list[tuple[str, int]]
    texts: list[str]
    right: list[bool] | None


@functools.cache
def readers():
    data, patterns = _modules()
    absent = types.SimpleNamespace(print_rank_0=lambda *_: None, Dataset=object, tqdm=None)
    absent.csv_dataset = absent.json_dataset = absent.LazyLoader = None
    absent.data = absent
    names = ("torch.utils", "torch.utils.data", "tqdm", "utils", f"{_PACKAGE}.utils")
    names += (f"{_PACKAGE}.data_utils.datasets", f"{_PACKAGE}.data_utils.lazy_loader")
    stand_ins = dict.fromkeys(names, absent)
    corpora = peers.load("modelscope", f"{FOLDER.removesuffix('/tasks')}/data_utils/corpora.py", stand_ins)
    stand_ins |= {"data_utils": data, "data_utils.corpora": corpora}
    stand_ins |= {f"{_PACKAGE}.tasks.data_utils": data, f"{_PACKAGE}.tasks.superglue.pvp": patterns}
    return peers.load("modelscope", f"{FOLDER}/superglue/dataset.py", stand_ins)


def _right(name, example, labels, texts, split):
    if example.label is None or (name, split) == ("wic", "test"):  # it takes WiC's missing labels for false
        return None
    if name == "record":
        return [text[1:] in example.meta["answers"] for text in texts] if example.meta["answers"] else None
    if name == "wsc":
        return [(number == 0) == (example.label == "True") for number in range(len(texts))]
    return [number == labels.index(example.label) for number in range(len(texts))]


def theirs(name, folder, split):
    """Return each example in each of the original's patterns."""
    switches = ("task_mask", "continuous_prompt", "prefix_prompt", "few_superglue")
    args = types.SimpleNamespace(task=name, **dict.fromkeys(switches, False))
    reader, kind = readers().PROCESSORS[name](args), readers().PVPS[name]
    labels, shown = reader.get_labels(), []
    patterns = [kind(args, _TOKENIZER, labels, 0, number) for number in kind.available_patterns()]
    for example in getattr(reader, f"get_{split}_examples")(str(folder)):
        for pattern in patterns:
            parts = [
                (part[0], side) if isinstance(part, tuple) else ("", BLANK) if part == [0] else (part, FIXED)
                for side, half in zip((FIRST, SECOND), pattern.get_parts(example), strict=True)
                for part in half
            ]
            texts = pattern.get_answers(example)
            shown.append(Shown(parts, texts, _right(name, example, labels, texts, split)))
    return shown


def examples(name, source, split="dev", **reading):
    task = cloze.TASKS[name]
    records = records_of(choose_split(source, split, task.files), task, *task.wanted(), **reading)
    return [example for record in records for example in examples_of(task, record, split == "train")]


def ours(name, source, split="dev", **reading):
    """Return each example in each of our patterns."""
    patterns, found = cloze.TASKS[name].patterns, examples(name, source, split, **reading)
    return [Shown(fill(pattern.parts, each), *candidates(pattern, each)) for each in found for pattern in patterns]
