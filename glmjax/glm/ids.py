"""GLM's special token ids, and those of its published tokenizers."""

import dataclasses

from glmjax.core import checks
from glmjax.core.config import Settings
from glmjax.core.vocabulary import END_NAMES, Vocabulary

_APPENDED = ("eos", "ENC", "MASK", "sop", "eop", "gMASK", "sMASK", "dBLOCK")
SPELLINGS = {
    "MASK": ("[MASK]", "<mask>", "mask_token"),
    "gMASK": ("[gMASK]",),
    "sMASK": ("[sMASK]",),
    "sop": ("<sop>", "<|startofpiece|>"),
    "eop": ("<eop>", "<|endofpiece|>"),
    "dBLOCK": ("<dBLOCK>", "[dBLOCK]"),
    "eos": END_NAMES,  # after eop, which ChatGLM-6B calls its eos_token
    "ENC": ("<ENC>", "[CLS]", "cls_token", "<s>", "<|begin_of_text|>"),
}
"""How tokenizers spell GLM's special tokens."""


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class SpecialIds(Settings):
    """The ids that GLM adds to text, under the names that the original gives them.

    Attributes:
        eos: Closes a document.
        ENC: Opens a document.
        MASK, gMASK, sMASK: Stand for a span, a generated passage and a sentence in Part A.
            The last two are needed with `task_mask`.
        sop, eop: Open and close a span in Part B.
        dBLOCK: Hides a token, with `block_mask_prob` or `context_mask_ratio`.
        sentinel_MASK, sentinel_sop: With `sentinel_token`, entry j marks the j-th span of
            Part B. Entry 0 is the plain token.
        size: How many ids the vocabulary has, these included, or None if unknown.

    >>> ids = SpecialIds.after(1000)
    >>> ids.eos, ids.MASK, ids.size
    (1000, 1002, 1008)
    """

    eos: int
    ENC: int
    MASK: int
    sop: int
    eop: int
    gMASK: int | None = None
    sMASK: int | None = None
    dBLOCK: int | None = None
    sep: int | None = None
    unk: int | None = None
    sentinel_MASK: tuple[int, ...] = ()
    sentinel_sop: tuple[int, ...] = ()
    size: int | None = None

    def __post_init__(self) -> None:
        optional = self._given("gMASK", "sMASK", "dBLOCK", "sep", "unk", "size")
        self._check(checks.integer, "eos", "ENC", "MASK", "sop", "eop", *optional)
        self._check(checks.ids, "sentinel_MASK", "sentinel_sop")
        if len(self.sentinel_MASK) != len(self.sentinel_sop):
            raise ValueError(
                f"sentinel_MASK has {len(self.sentinel_MASK)} ids but sentinel_sop has {len(self.sentinel_sop)}"
            )
        given = [getattr(self, name) for name in ("eos", "ENC", "MASK", "sop", *optional) if name != "size"]
        largest = max(self.eop - 1, *given, *self.sentinel_MASK, *self.sentinel_sop)  # see PUBLISHED for eop
        if self.size is not None and largest >= self.size:
            raise ValueError(f"size={self.size} must exceed every special id, got {self}")
        if len({self.eos, self.ENC, self.MASK, self.sop, self.eop}) < 5:
            raise ValueError(f"eos, ENC, MASK, sop and eop must be five different ids, got {self}")

    @property
    def pad(self) -> int:
        """The tokenizer's pad id. GLM's batches are padded with 0 whatever it is."""
        return self.eos

    @classmethod
    def after(cls, vocab_size: int) -> "SpecialIds":
        """Append all the special ids to a vocabulary of your own that has `vocab_size` entries."""
        return cls.of(Vocabulary(checks.integer("vocab_size", vocab_size, 1), ()))

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> "SpecialIds":
        """Take a vocabulary's own special tokens, and append those that it lacks."""
        own = vocabulary.own_ids(SPELLINGS)
        appended = {name: id_ for id_, name in enumerate((n for n in _APPENDED if n not in own), vocabulary.size)}
        return cls.from_options(**own, **appended, size=vocabulary.size + len(appended))

    def with_sentinels(self, count: int) -> "SpecialIds":
        """Append MASK1, sop1, MASK2, ... to the vocabulary, for `count` pairs with the plain one."""
        if self.size is None:
            raise ValueError("sentinel_token needs sentinel_MASK and sentinel_sop, or size, in special_ids")
        if self.size == self.eop:  # the unfixed Chinese tokenizer; no checkpoint has this clash
            return self.replace(size=self.size + 1).with_sentinels(count)
        added = range(self.size, self.size + 2 * (count - 1))
        return self.replace(
            sentinel_MASK=(self.MASK, *added[::2]), sentinel_sop=(self.sop, *added[1::2]), size=added.stop
        )


PUBLISHED = {
    "bert": SpecialIds(eos=0, unk=100, ENC=101, sep=102, MASK=103, sop=30522, eop=30523, size=30524),
    "gpt2": SpecialIds(eos=50256, sop=50257, eop=50258, ENC=50259, MASK=50260, sep=50261, unk=50262, size=50263),
    "roberta": SpecialIds(ENC=0, eos=2, sep=2, unk=3, MASK=50264, sop=50265, eop=50266, size=50267),
    # This tokenizer counts one id too few, so its next token shares eop's id. Checkpoints rely on that.
    "chinese": SpecialIds(eos=50000, sep=50001, ENC=50002, MASK=50003, unk=50004, sop=50006, eop=50007, size=50007),
}
PUBLISHED["chinese_fixed"] = PUBLISHED["chinese"].replace(size=50008)


def published_ids(name: str, *, task_mask: bool = False, dblock: bool = False) -> SpecialIds:
    """Return a published tokenizer's ids. Each switch appends ids, so it moves those after it."""
    ids = PUBLISHED[checks.choice("special_ids", name, PUBLISHED)]
    assert ids.size is not None
    names = ["gMASK", "sMASK"][:: -1 if name == "chinese_fixed" else 1] * task_mask + ["dBLOCK"] * dblock
    return ids.replace(**{added: id_ for id_, added in enumerate(names, ids.size)}, size=ids.size + len(names))


def special_ids_for(vocabulary: Vocabulary | None, published: str) -> str | SpecialIds:
    """Return the `published` ids if they suit the vocabulary, or else its own."""
    if vocabulary is None:
        return published
    if vocabulary.family is None:
        return SpecialIds.of(vocabulary)
    return (
        published if published.startswith(vocabulary.family) else vocabulary.family.replace("chinese", "chinese_fixed")
    )


def check_special_ids(
    special_ids: str | SpecialIds, vocabulary: Vocabulary, owner: str, remedy: str, *, chosen: bool = False
) -> None:
    """Refuse special ids that are for another vocabulary than that of `owner`.

    Published ids that no text has may be tried on the built-in tokenizer, or be `chosen` beside any other.
    """
    if isinstance(special_ids, str):
        ids = PUBLISHED[special_ids]
        clear = vocabulary.family is None and vocabulary.size <= min(ids.eos, ids.ENC, ids.MASK)
        if not (clear and (chosen or vocabulary.built_in)) and vocabulary.family != special_ids.removesuffix("_fixed"):
            raise ValueError(f"special_ids={special_ids!r} are not those of {owner}; {remedy}")
    elif special_ids.size is not None and special_ids.size < vocabulary.size:
        raise ValueError(f"special_ids are for {special_ids.size:,} ids, but {owner} has {vocabulary.size:,}; {remedy}")


def marker_names(ids: SpecialIds) -> dict[int, str]:
    """Name each special id. Where two share one, the first name holds, but a marker that is also eop shows both."""
    named = {id_: name for name, id_ in reversed(ids.as_dict().items()) if isinstance(id_, int) and name != "size"}
    shared = [name for name in ("gMASK", "sMASK", "dBLOCK") if getattr(ids, name) == ids.eop]
    return named | {ids.eop: "/".join([*shared, "eop"])}
