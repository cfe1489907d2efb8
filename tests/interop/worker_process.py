"""A trainer's process from its first import on. Run as `python -m tests.interop.worker_process`."""

import sys

from jax._src import xla_bridge

import glmjax
import glmjax.interop
from tests.interop.batches import KEY, SUFFIX, assert_same, glm_loader, glm_rows, samples


def collate_in_worker(_):
    return glmjax.collate(SUFFIX, glm_rows(), KEY)


def refuses(loader, message):
    try:
        next(iter(loader))
    except RuntimeError as error:
        return message in str(error)
    return False


def with_skips(loader):
    """Read some batches of three passes, late and backwards. Skip a first and a last one, and leave a pass early."""
    held = [*loader][1:2]
    next(iter(loader))
    held += [*loader][::2]
    return [dict(batch) for batch in held[::-1]][::-1]


def main():
    assert "torch" not in sys.modules and "mindspore" not in sys.modules
    from torch.utils.data import DataLoader

    def loader(**options):
        return DataLoader(samples(24), 8, collate_fn=glmjax.interop.collate_fn(SUFFIX, seed=5), **options)

    plain = loader()
    assert not xla_bridge.backends_are_initialized()
    expected = [*plain, *plain]
    expected_later = with_skips(plain)
    for context, count in (("fork", 2), ("spawn", 1)):
        workers = loader(num_workers=count, multiprocessing_context=context, persistent_workers=True, timeout=200)
        for got, batch in zip([*workers, *workers], expected, strict=True):
            assert "mode" in got and got.keys() == batch.keys()
            assert_same({**got}, batch)
        for got, batch in zip(with_skips(workers), expected_later, strict=True):
            assert_same(got, batch)
        assert workers.collate_fn.index == plain.collate_fn.index == 13
    for got, batch in zip(with_skips(loader(num_workers=3, timeout=200)), with_skips(loader()), strict=True):
        assert_same(got, batch)

    forked = {"num_workers": 1, "multiprocessing_context": "fork", "timeout": 200}
    assert refuses(DataLoader([0], collate_fn=collate_in_worker, **forked), "would hang")
    assert refuses(DataLoader(glmjax.interop.TorchBatches(glm_loader(), "glm"), None, **forked), "num_workers=0")
    print("finished")


if __name__ == "__main__":
    main()
