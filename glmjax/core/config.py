"""What the configs of all recipes share."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar, Self

from glmjax.core import checks, withheld
from glmjax.core.draws import AnyArray

MAX_LENGTH = 2**20
"""The longest row of any recipe, in tokens."""
_LONGEST_SHOWN = 6


def with_data_split(options: Mapping[str, object]) -> dict[str, object]:
    """Rename a task preset's option `split` to the field `data_split`, since the loader's `split` means shares."""
    if {"split", "data_split"} <= options.keys() and options["split"] != options["data_split"]:
        raise ValueError(f"split={options['split']!r} is another name for data_split; give only one of them")
    return {"data_split" if name == "split" else name: value for name, value in options.items()}


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Settings:
    """Frozen, hashable options. Subclasses are dataclasses with the same decorator arguments as this one."""

    @classmethod
    def check_names(cls, names: Iterable[str], *others: str) -> None:
        """Refuse a name that is neither an option nor one of `others`, and suggest the nearest."""
        for name in names:
            checks.choice("option", name, [*(field.name for field in dataclasses.fields(cls)), *others])

    @classmethod
    def from_options(cls, **options: object) -> Self:
        """Construct, with a helpful error for a misspelt option."""
        cls.check_names(options)
        return cls(**options)

    @classmethod
    def defaults(cls) -> dict[str, object]:
        """Return the options that have a default, with that default."""
        fields = dataclasses.fields(cls)
        return {field.name: field.default for field in fields if field.default is not dataclasses.MISSING}

    def replace(self, **options: object) -> Self:
        """Return a checked copy with some options changed."""
        self.check_names(options)
        return dataclasses.replace(self, **options)

    def as_dict(self) -> dict[str, Any]:
        """Return every option as plain values, for JSON."""
        return dataclasses.asdict(self)

    def _check(self, check: Callable[..., object], *names: str, **limits: object) -> None:
        """Pass options through one of `checks`, and keep the plain Python value that it returns."""
        for name in names:
            object.__setattr__(self, name, check(name, getattr(self, name), **limits))

    def _given(self, *names: str) -> list[str]:
        """Return those of the options `names` that are not None."""
        return [name for name in names if getattr(self, name) is not None]

    @functools.cached_property
    def _values(self) -> tuple[object, ...]:
        return tuple(getattr(self, field.name) for field in dataclasses.fields(self) if field.compare)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Settings) and type(other) is type(self) and self._values == other._values

    def __hash__(self) -> int:
        return hash(self._values)

    def __repr__(self) -> str:
        """Show the options that differ from their defaults, and only the ends of a long list. `as_dict` has all."""
        defaults, shown = self.defaults(), []
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if isinstance(value, tuple) and len(value) > _LONGEST_SHOWN:
                text = f"({value[0]!r}, ... {len(value) - 2} more, {value[-1]!r})"
            else:
                text = repr(value)
            if field.repr and (field.name not in defaults or value != defaults[field.name]):
                shown.append(f"{field.name}={text}")
        return f"{type(self).__name__}({', '.join(shown)})"


class BaseConfig(Settings):
    """The options of a recipe. Its type selects the `Recipe`, and equal configs share one compiled collator.

    >>> @dataclasses.dataclass(frozen=True, kw_only=True)
    ... class Config(BaseConfig):
    ...     seq_length: int = 128
    >>> Config().replace(seq_length=64).as_dict()
    {'seq_length': 64}
    """

    DESCRIPTIONS: ClassVar[tuple[str, ...]] = ()
    """The options that only describe the vocabulary. A run resumes even if they have changed."""

    @property
    def id_bound(self) -> int | None:
        """The number that the ids of rows must lie below, or None if any id will do."""
        return None

    @property
    def tokenizer_name(self) -> str | None:
        """The `Vocabulary.name` of the tokenizer that the config was made for, if it was given one."""
        return None

    def idle_options(self) -> dict[str, str]:
        """Return the options that the others leave without effect, each with the reason."""
        return {}

    def check_effect(self, options: Mapping[str, object], before: Mapping[str, object]) -> Self:
        """Refuse those of a user's `options` that are idle, unless they switch something off or are as `before`."""
        for name, reason in self.idle_options().items():
            if name in options and (value := getattr(self, name)) and value != before.get(name, self.defaults()[name]):
                raise ValueError(f"{name}={options[name]!r} has no effect, since {reason}; omit it")
        return self

    def replace(self, **options: object) -> Self:
        """Return a checked copy with some options changed. One that would have no effect is refused."""
        return super().replace(**options).check_effect(options, vars(self))

    @property
    def objectives(self) -> tuple[str, ...]:
        """The names that the numbers in `batch.objective` stand for."""
        return ("default",)

    @property
    def shares(self) -> dict[str, float]:
        """The probability of each objective, if rows draw one."""
        return {}

    @property
    def rows_per_group(self) -> int:
        """How many consecutive rows share draws, and so must stay together."""
        return 1

    # Options that `collate` takes as arrays

    @property
    def traceable(self) -> Mapping[str, tuple[float, float]]:
        """The options that `collate` may be given, each with the least and the greatest value that fits this config.

        In `Recipe.build`, such an option is then a float32 array, and `config.static` has the config's own value.
        """
        return {}

    def misfits(self, values: Mapping[str, AnyArray]) -> Iterator[tuple[AnyArray, str]]:
        """Yield whether `values`, which may be traced, break a further limit together, and the cause and remedy."""
        yield from ()

    def own_value(self, name: str) -> float | tuple[float, ...]:
        """Return the config's value of one of `traceable`."""
        return getattr(self, name)

    @property
    def traced(self) -> Mapping[str, AnyArray]:
        """In `Recipe.build`, the options that `collate` was given."""
        return {}

    @property
    def static(self) -> Self:
        """In `Recipe.build`, the config with its own values in place of the traced ones."""
        return self

    # Options that cause no retrace. withheld.py explains how.

    def loader_options(self) -> tuple[str, ...]:
        """Name the options that only the loader or `load` reads."""
        return ()

    def draw_options(self, traced: bool) -> tuple[str, ...]:
        """Name the options in which batches may differ, and yet be stacked or share a compiled model.

        `traced` says whether `collate` was given any option. Those that it was given need not be named.
        """
        return tuple(self.traceable)

    def batch_facts(self) -> dict[str, object]:
        """Return the properties that readers of a batch need, although they are worked out from `draw_options`."""
        return {}

    @functools.cached_property
    def for_step(self) -> Self:
        """This config without its `loader_options`."""
        lacking = set(self.loader_options()) - withheld.names(self)
        return withheld.without(self, lacking) if lacking else self

    @functools.cached_property
    def for_batch(self) -> Self:
        """This config without its `loader_options`, its `draw_options` and the options that are traced."""
        whole = withheld.whole(self)
        ratios = (*whole.draw_options(bool(self.traced)), *self.traced)
        return withheld.without(self.for_step, ratios, whole.batch_facts()) if ratios else self.for_step

    def _attributes(self) -> dict[str, object]:
        """Return the attributes, without those that are only cached."""
        kind, fields = type(self), (field.name for field in dataclasses.fields(self))
        kept = (name for name in vars(self) if not isinstance(getattr(kind, name, None), functools.cached_property))
        return {name: getattr(self, name) for name in (*kept, *fields) if hasattr(self, name)}

    __getstate__ = _attributes
