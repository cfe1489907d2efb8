"""The original's fine-tuning runs, with their published lengths."""

from glmjax import glm
from glmjax.core import checks
from glmjax.core.config import with_data_split
from glmjax.glm.use import check_positions
from glmjax.host.tokenizers import AnyTokenizer, load_tokenizer
from glmjax.seq2seq.config import Config, InfillConfig
from glmjax.seq2seq.framing import word_ids
from glmjax.seq2seq.tasks import TASKS


def _published(source: int, target: int, **options: object) -> dict[str, object]:
    """These runs left their padding visible, and the checkpoints that they made expect it."""
    return {"src_seq_length": source, "tgt_seq_length": target, "mask_pad_token": False, **options}


TASK_PRESETS: dict[str, dict[str, object]] = {
    "custom": {"task": "custom"},
    "summary": {"task": "summary"},
    "cnn_dm": _published(608, 160, task="summary", dataset="cnn_dm"),
    "cnn_dm_original": _published(608, 160, task="summary", dataset="cnn_dm_original"),
    "gigaword": _published(192, 32, task="summary", dataset="gigaword"),
    "xsum": _published(608, 60, task="summary"),
    "squad": _published(512, 64, task="squad", dataset="squad"),
    "squad_v1": _published(512, 64, task="squad", dataset="squad_v1"),
    "squad_generation": _published(464, 48, task="question"),
    "cmrc": _published(464, 48, task="cmrc", special_ids="chinese"),
}
INFILL_PRESETS: dict[str, dict[str, object]] = {
    "infill": {"src_seq_length": 256, "tgt_seq_length": 200},
    "blank": _published(256, 200, dataset="yahoo", special_ids="bert"),
}
PRESETS = TASK_PRESETS | INFILL_PRESETS
_LENGTHS = ("src_seq_length", "tgt_seq_length")


def preset(
    name: str, *, like: glm.Config | None = None, tokenizer: AnyTokenizer | None = None, **options: object
) -> Config | InfillConfig:
    """Return the config of one of `PRESETS`, with any option overridden.

    "custom", "summary" and "infill" are for your own data, and hide padding. The others have a published run's rows.

    Args:
        like: The config that pre-trained the model, which supplies its special ids, positions and `task_mask`.
            The preset's lengths shrink to fit its position table, and longer ones of yours are refused.
        tokenizer: Supplies the special ids, and those of the task's fixed words.

    >>> preset("gigaword").width, preset("gigaword", split="test").width
    (224, 193)
    """
    settings, options = PRESETS[checks.choice("preset", name, PRESETS)], with_data_split(options)
    loaded = None if tokenizer is None else load_tokenizer(tokenizer)
    kind = InfillConfig if name in INFILL_PRESETS else Config
    if isinstance(like, glm.Config):
        usual = kind.from_options(**settings)
        settings = settings | {each: min(getattr(usual, each), like.num_positions - 1) for each in _LENGTHS}
    if kind is Config and loaded is not None:
        task = TASKS[checks.choice("task", str((settings | options)["task"]), TASKS)]
        settings = settings | {"words": word_ids(task, loaded)}
    config = kind.for_model(settings, options, like, loaded)
    check_positions(like, **{each: getattr(config, each) for each in _LENGTHS})
    return config
