"""Checks the Ascend exports against real MindSpore. Run as `python -m tests.interop.mindspore_check [FOLDER]`.

It installs MindSpore (an 800 MB wheel) into an environment of its own, in FOLDER or a temporary one. There it
feeds every export to `GeneratorDataset` and writes it as files. Then it reads the files back under NumPy 1,
and runs MindFormers' GPT model on some of them.
"""

import json
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).parents[2]
MINDSPORE, MINDFORMERS = "mindspore==2.10.0", "mindformers==2.1.0"
MINDFORMERS_IMPORTS = (
    "numpy==1.26.4 pyarrow==23.0.1 mindpet==1.0.4 datasets deprecated ftfy jieba jinja2 opencv-python-headless pyyaml "
    "regex rouge_chinese setproctitle tensorboardX tiktoken tokenizers tqdm transformers"
)
"""MindFormers itself is installed without its requirements, which include a later MindSpore."""


def exports():
    """Yield a name, a loader and a trainer for each kind of batch that a MindSpore trainer reads."""
    import glmjax
    from glmjax.interop import TRAINERS
    from tests.interop.batches import PANGU, T5, V1, V2, glm_loader, pairs_loader

    corpus = glmjax.Corpus.from_lists([range(10, 13 + n) for n in range(12)])
    no_reset = PANGU.replace(reset_position_ids=False, reset_attention_mask=False)
    yield "chatglm-v1", pairs_loader(V1, steps=3), "mindformers"
    yield "chatglm-v1-eval", pairs_loader(V1.replace(phase="eval")), "mindformers"
    yield "chatglm-v2", pairs_loader(V2, steps=3), "mindformers"
    texts = [[10 + n * 7 % 89] * (1 + n % 5) for n in range(301)]
    pairs = glmjax.Pairs.from_lists(texts[:-1], texts[1:])
    packed = glmjax.Loader(pairs, V2, 3, epochs=1, pack=2048)  # every example, in two rows and one of filler
    yield "gpt-alone", glmjax.Loader(pairs, V2, 300, epochs=1), "mindformers-gpt"
    yield "gpt-square", packed, TRAINERS["mindformers-gpt"].replace(mask="block")
    yield "gpt-packed", packed, TRAINERS["mindformers-packed"].replace(max_segments=512)
    yield "gpt-documents", glmjax.Loader(corpus, PANGU, 4, steps=3), "mindformers-packed"
    yield "pangu", glmjax.Loader(corpus, PANGU, 4, steps=3), "pangu"
    yield "pangu-no-reset", glmjax.Loader(corpus, no_reset, 4, steps=3), "pangu"
    yield "megatron", glmjax.Loader(corpus, PANGU, 4, steps=3), "megatron"
    yield "cpm2", pairs_loader(T5.replace(max_enc_len=8, max_dec_len=8), steps=3), "cpm2"
    yield "glm", glm_loader(steps=3), "glm"


def compare(dataset, names, *epochs):
    """Assert that MindSpore's tensors have the order, dtypes and values of each epoch, a list of tuples."""
    import numpy as np

    assert dataset.get_col_names() == names and dataset.get_dataset_size() == len(epochs[0])
    iterator = dataset.create_tuple_iterator(num_epochs=len(epochs))
    for expected in epochs:
        for tensors, arrays in zip(iterator, expected, strict=True):
            for name, tensor, array in zip(names, tensors, arrays, strict=True):
                np.testing.assert_array_equal(tensor.asnumpy(), array, name, strict=True)


def beside_jax(folder):
    from mindspore.dataset import GeneratorDataset

    from glmjax.interop import AscendSource, write_batches

    for name, loader, trainer in exports():
        source, twin = AscendSource(loader, trainer), AscendSource(loader, trainer)
        dataset = GeneratorDataset(source, source.column_names)
        if len(source) > 1:  # reading the only batch of a source ends its pass
            dataset.output_shapes()  # as trainers do; it must not use up a batch
        compare(dataset, source.column_names, list(twin), list(twin))
        write_batches(loader, trainer, folder / name / "npz", trim=False)
        write_batches(loader, trainer, folder / name / "mindrecord", format="mindrecord")
        print(f"GeneratorDataset takes {name}: {', '.join(source.column_names)}", flush=True)


def under_numpy_1(folder):
    import numpy as np
    from mindspore.dataset import GeneratorDataset, MindDataset

    assert np.__version__.startswith("1.")
    stored_as = {"bool": "int32", "float16": "float32"}
    for export in sorted(folder.iterdir()):
        manifest = json.loads((export / "npz" / "manifest.json").read_text())
        names, files = manifest["columns"], [np.load(export / "npz" / each["file"]) for each in manifest["batches"]]
        batches = [tuple(file[name] for name in names) for file in files]
        assert [array.dtype.name for array in batches[0]] == manifest["dtypes"]
        compare(GeneratorDataset(batches, names, shuffle=False), names, batches)
        records = MindDataset(str(export / "mindrecord" / "batches.mindrecord"), shuffle=False).project(names)
        widened = [[array.astype(stored_as.get(array.dtype.name, array.dtype)) for array in each] for each in batches]
        if names[-1] == "actual_seq_len":  # a record counts from its own start
            for each in widened:
                each[-1] -= np.arange(0, each[0].size, each[0].shape[1], np.int32)[:, None]
        compare(records.batch(manifest["batches"][0]["rows"]), names, widened)
        print(f"NumPy {np.__version__}: MindSpore reads {export.name} as npz and as MindRecord", flush=True)
    assert "jax" not in sys.modules


def in_mindformers(folder):
    from tests.interop import mindformers_check

    mindformers_check.check(folder)


def main(environment=None):
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(environment or Path(scratch) / "env").resolve()
        python, numpy_1, mindformers = home / "bin" / "python", home / "numpy1", home / "mindformers"
        install = [python, "-m", "pip", "install", "--quiet"]
        if not numpy_1.exists():
            venv.create(home, with_pip=True)
            subprocess.run([*install, MINDSPORE, ROOT], check=True)
            subprocess.run([*install, "--no-deps", "--target", numpy_1, "numpy==1.26.4"], check=True)
        if not (mindformers / "mindformers").exists():
            subprocess.run([*install, "--target", mindformers, *MINDFORMERS_IMPORTS.split()], check=True)
            subprocess.run([*install, "--no-deps", "--target", mindformers, MINDFORMERS], check=True)
        stages = {beside_jax: [ROOT], under_numpy_1: [numpy_1, ROOT], in_mindformers: [ROOT, mindformers]}
        for stage, paths in stages.items():
            call = f"{stage.__name__}(Path(sys.argv[1]))"
            command = [python, "-c", f"from tests.interop.mindspore_check import *; {call}", Path(scratch) / "files"]
            variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
            subprocess.run(command, check=True, cwd=scratch, env=variables)


if __name__ == "__main__":
    main(*sys.argv[1:])
