"""Lengths, presets, mixing and refusals."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import glmjax
from glmjax import denoise
from glmjax.core.vocabulary import Vocabulary

MANY = range(40000, 45000)


@pytest.mark.parametrize(("width", "text", "target"), [(128, 141, 29), (512, 568, 114), (1024, 1137, 229)])
def test_t5s_published_lengths(width, text, target):
    config = denoise.preset("t5", seq_length=width)
    assert (config.row_length, config.decoder_width) == (text, target)


@given(st.integers(64, 4096), st.sampled_from([0.1, 0.15, 0.3, 0.5, 0.7]), st.sampled_from([3, 4.5, 8]))
def test_a_row_holds_the_most_text_that_fits(width, density, mean):
    def sizes(length):
        noise = round(length * density)
        return length - noise + round(noise / mean) + 1, noise + round(noise / mean) + 1

    options = {"seq_length": width, "noise_density": density, "mean_noise_span_length": mean, "sentinel_ids": MANY}
    config = denoise.preset("t5", **options)
    assert max(sizes(config.row_length)) <= width < max(sizes(config.row_length + 1))
    assert config.decoder_width == sizes(config.row_length)[1]
    joined = denoise.preset("t5", encoder_decoder=False, **options).row_length
    assert sum(sizes(joined)) - 2 <= width < sum(sizes(joined + 1)) - 2


def test_a_decoders_width_pads_the_targets_or_shortens_the_text():
    wide, narrow = (denoise.preset("t5", target_length=width) for width in (128, 64))
    assert (wide.row_length, wide.decoder_width) == (568, 128)
    assert (narrow.row_length, narrow.decoder_width) == (316, 64)


def test_ul2_has_the_papers_seven_denoisers_in_equal_shares():
    regular, extreme = ["3, 0.15", "8, 0.15"], ["3, 0.5", "8, 0.5", "64, 0.15", "64, 0.5"]
    names = [
        *(f"R spans({options})" for options in regular),
        "S prefix(0.25)",
        *(f"X spans({options})" for options in extreme),
    ]
    assert denoise.preset("ul2").shares == pytest.approx(dict.fromkeys(names, 1 / 7))


def test_presets_mix_by_share_and_take_options():
    config = denoise.preset("t5", denoisers={"ul2": 7, "fim": 3, "t5": 0}, fim_rate=0.9)
    assert list(config.shares.values()) == pytest.approx([0.1] * 7 + [0.3])
    assert config.objectives[-1] == "fim(0.9, 0.5)"
    assert denoise.Config(**json.loads(json.dumps(config.as_dict()))) == config
    assert config.mixed and not config.replace(loss_per="token").mixed
    assert not denoise.Config(denoisers=["t5", denoise.Denoiser()]).mixed


def test_another_vocabulary_gets_markers_past_its_end_that_no_length_moves():
    corpus = SimpleNamespace(vocabulary=Vocabulary(32000, (13, 29889)))
    short, long = (denoise.preset("ul2", corpus=corpus, seq_length=width) for width in (512, 4096))
    ids = [long.eos_id, long.pad_id, long.fim_prefix_id, long.fim_suffix_id, long.fim_middle_id]
    assert [*ids, *(id_ for _, (id_,) in long.modes), *long.sentinel_ids] == list(range(32000, 32008 + long.most_spans))
    assert long.sentinel_ids[:100] == short.sentinel_ids and long.most_spans > 100


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seq_length": 2048}, "114 spans, but there are 100 sentinel_ids"),
        ({"seq_length": 2}, "do not fit seq_length=2"),
        ({"text_length": 569}, "569 tokens .* room for 568"),
        ({"target_length": 9, "encoder_decoder": False}, "needs encoder_decoder=True"),
        ({"noise_densty": 0.2}, "Did you mean 'noise_density'"),
        ({"noise_density": 15}, "noise_density must be between"),
        ({"fim_rate": 0.2}, "means nothing to spans"),
        ({"denoisers": "ul3"}, "Did you mean 'ul2'"),
        ({"denoisers": {"t5": 0}}, "share above 0"),
        ({"denoisers": {"t5": -1}}, "the share of t5"),
        ({"denoisers": [3]}, "must hold presets' names"),
        ({"denoisers": [{"kind": "prefix", "noise_density": 0.6}]}, "and 0.5"),
        ({"denoisers": [{"mode": "Q"}]}, "unknown mode 'Q'"),
        ({"modes": [1, 2]}, "must map names to ids"),
        ({"eos_id": 32099}, "32099 comes twice"),
        ({"tokenizer": 3}, "load_tokenizer"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        denoise.preset("t5", **options)


def test_rows_that_would_lose_text_are_refused():
    with pytest.raises(ValueError, match=r"at most config\.row_length=568"):
        glmjax.collate(denoise.preset("t5"), glmjax.Rows.from_lists([[5] * 569]), np.uint32([0, 0]))
