"""CPM-2's tasks, as data. To add one, put a `Task` into `TASKS`."""

import dataclasses
import functools
import reprlib
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from glmjax.core import checks
from glmjax.host.templates.template import BaseTask, Each, Example, Pick, Template, Token, fields_of, listed

NUMERALS = {number: Token(numeral) for number, numeral in enumerate("一二三四五六七八")}
COMMA, SEMICOLON, SENTINEL = Token("，"), Token("；"), Token("<s_0>")


@dataclasses.dataclass(frozen=True)
class Choices:
    """A segment that lists at most `most` choices, each as a numeral, `、`, its text and `；`.

    >>> Task(segments=("{question}", Choices("options", most=4)), answer=Pick("label", NUMERALS)).layout.choices
    (0, 4)
    """

    field: str
    most: int = len(NUMERALS)

    @property
    def template(self) -> Each:
        return Each(self.field, (Pick("number", NUMERALS), Token("、"), "{item}", SEMICOLON))


class TaskLayout(NamedTuple):
    """What the row builder needs to know of a task. `Task` documents the fields that are not listed here.

    Attributes:
        kind: "answer", or for ranking "pairs" (two texts an example) or "candidates" (one).
        choices: For each segment, how many choices it may have; 0 for a plain text.
    """

    kind: str
    choices: tuple[int, ...]
    shares: tuple[float, ...] | None
    post: bool
    enc_limit: int | None
    text_limit: int | None


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Task(BaseTask):
    """A CPM-2 task.

    Attributes:
        segments: The templates, or one `Choices`, between which soft prompts go.
        plain: The input without soft prompts: a template in which 1, 2, ... stand for the segments.
            By default, the segments end to end.
        answer: What the decoder writes. None for ranking, where it gets only its first two ids.
        negative: For ranking pairs, the template of the worse text. The only segment is the better one.
        post: The default of `add_target_post`.
        shares: The default `ratio_list`. None puts all soft prompts in front, whatever the config says.
        enc_limit, text_limit: The most encoder ids, with and without soft prompts. Pairs past it are skipped.
        ids: For each integer that the batch carries, such as "idx", the field that holds it.
        infer_ids: Replaces `ids` under `do_infer`, in the records that have the field.
        skip: Returns why an example is left out, or None.
        ratios: The share of the file that is read by default, by split; "" stands for any other.
        splits: Splits that are a task of their own.

    >>> task = Task(segments=("{title}", "{body}"), plain=("标题：", 1, "正文：", 2), answer="{topic}")
    >>> task.plain_template
    ('标题：', '{title}', '正文：', '{body}')
    """

    segments: tuple[Template | Choices, ...]
    plain: tuple[Template | int, ...] | None = None
    answer: Template | None = None
    negative: Template | None = None
    post: bool = True
    shares: tuple[float, ...] | None = (1, 0, 0)
    enc_limit: int | None = None
    text_limit: int | None = None
    vocab: str = "cn"
    ids: Mapping[str, str] = dataclasses.field(default_factory=dict)
    infer_ids: Mapping[str, str] = dataclasses.field(default_factory=dict)
    skip: Callable[[Example], str | None] | None = None
    ratios: Mapping[str, float] = dataclasses.field(default_factory=dict)
    splits: Mapping[str, "Task"] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.segments, tuple | list) or not self.segments:
            raise TypeError(f"segments must be a list of templates, such as ['{{text}}'], got {self.segments!r}")
        choices = [each for each in self.segments if isinstance(each, Choices)]
        for each in choices:
            checks.integer("most", each.most, 1, len(NUMERALS))
        if len(choices) > 1 or (self.negative is not None and (len(self.segments) > 1 or choices or self.answer)):
            raise ValueError("a task has at most one Choices, and one with a negative has one text and no answer")
        list(fields_of((self.templates, self.plain_template, self.answer or (), self.negative or ())))

    @property
    def templates(self) -> tuple[Template, ...]:
        """The segments as templates."""
        return tuple(each.template if isinstance(each, Choices) else each for each in self.segments)

    @functools.cached_property
    def texts(self) -> tuple[str, ...]:
        return self.texts_in((self.templates, self.plain_template))

    @property
    def plain_template(self) -> Template:
        """`plain` with the segments in it."""
        templates, name = self.templates, "a segment's number in plain"
        parts = templates if self.plain is None else self.plain
        count = len(templates)
        return tuple(templates[checks.integer(name, n, 1, count) - 1] if isinstance(n, int) else n for n in parts)

    @property
    def layout(self) -> TaskLayout:
        kind = "answer" if self.answer is not None else "candidates" if self.negative is None else "pairs"
        choices = tuple(each.most if isinstance(each, Choices) else 0 for each in self.segments)
        shares = None if self.shares is None else tuple(self.shares)
        return TaskLayout(kind, choices, shares, self.post, self.enc_limit, self.text_limit)


def _c3(record: object) -> Iterator[Example]:
    if not isinstance(record, list) or len(record) < 2:
        raise ValueError(f"expected [[paragraphs], [questions], ...], got {reprlib.repr(record)}")
    named = {"paragraphs": record[0], "questions": record[1]}
    passage = "\n".join(listed(named, "paragraphs", str))
    for question in listed(named, "questions", dict):
        choices, answer = list(map(str, listed(question, "choice"))), question.get("answer")
        answer = "" if answer is None else str(answer)
        if answer and answer not in choices:
            raise ValueError(f"the answer {reprlib.repr(answer)} is not among the choices {reprlib.repr(choices)}")
        yield question | {"passage": passage, "answer": choices.index(answer) if answer in choices else None}


def _candidates(record: Example) -> Iterator[Example]:
    for document in listed(record, "doc", dict):
        number = document.get("sogou_id")
        yield record | document | {"sogou_id": number.rpartition("-")[2] if isinstance(number, str) else number}


def _poor_pair(example: Example) -> str | None:
    query, better, worse = (str(example[field]).replace("\u3000", " ") for field in ("query", "pos_doc", "neg_doc"))
    if "锟斤拷" in query or "\ufffd" in query:
        return "a garbled query"
    return "two equal titles" if better == worse else None


def _search(title: str) -> Template:
    return "查询：", "{query:spaces}", "标题：", title


_group = functools.partial(Each, between=COMMA, end=SEMICOLON)
_OPEN, _CLOSE = Token("“"), Token("”")

TASKS: dict[str, Task] = {
    "c3": Task(
        examples=_c3,
        segments=("{question}", Choices("choice"), "{passage}"),
        plain=("问题：", 1, "选项：", 2, "文章：", 3),
        answer=Pick("answer", NUMERALS),
        post=False,
        shares=(0.5, 0.5, 0, 0),
        enc_limit=768,
        infer_ids={"idx": "id"},
    ),
    "ccpm": Task(
        segments=(Choices("choices", 4), "{translation}"),
        plain=("选项：", 1, "文章：", 2),
        may_be_blank=("translation",),  # one in the published test file is
        answer=Pick("answer", NUMERALS),
        post=False,
        shares=(0.5, 0.5, 0, 0),
    ),
    "lcqmc": Task(
        segments=("{sentence1}", "{sentence2}"),
        plain=(_OPEN, 1, _CLOSE, Token("与"), _OPEN, 2, _CLOSE, Token("的"), Token("意思"), SENTINEL),
        answer=Pick("label", {0: "矛盾", 1: "相似"}),
        post=False,
        shares=(0.5, 0.5, 0),
        infer_ids={"idx": "id"},
    ),
    "math": Task(segments=("{text}",), answer="{equation:no_x}"),
    "lcsts": Task(segments=("{text}",), answer="{summary}"),
    # The published files hold the English input under "target".
    "wmt": Task(segments=("{target}",), answer="{source}", vocab="cn_en", ids={"idx": "index"}),
    "adgen": Task(
        segments=(
            (
                _group("title"),
                _group("tags"),
                _group("feature", ("{key}", Token("："), "{value}"), names=("key", "value")),
            ),
        ),
        optional=("tags",),
        may_be_blank=("desc",),
        answer="{desc}",
        shares=None,
        skip=lambda example: None if any(map(example.get, ("title", "tags", "feature"))) else "nothing to describe",
    ),
    "kdconv": Task(
        segments=("历史：{history} 图谱：{kg}",),
        may_be_blank=("history", "kg"),
        answer="{response}",
        shares=None,
        text_limit=512,
    ),
    "sogoulog": Task(
        segments=(_search("{pos_doc:spaces}"),),
        negative=_search("{neg_doc:spaces}"),
        may_be_blank=("pos_doc", "neg_doc"),  # a web page may have no title
        shares=None,
        text_limit=150,
        skip=_poor_pair,
        ratios={"train": 0.5, "": 0.2},
        splits={
            "test": Task(
                examples=_candidates,
                fields=("query_id", "query", "doc"),
                segments=(_search("{title}"),),
                may_be_blank=("title",),
                shares=None,
                ids={"qidx": "query_id", "cidx": "sogou_id"},
            )
        },
    ),
}
