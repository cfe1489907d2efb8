"""The commands on a file of preference pairs."""

import json

import pytest

from glmjax.cli import main


@pytest.mark.filterwarnings("ignore::glmjax.host.cuts.CutWarning")
def test_check_counts_the_pairs_that_are_left_out_and_show_names_the_answers(tmp_path, capsys):
    def turn(role, text):
        return [{"role": role, "content": text}]

    pairs = [
        {"prompt": turn("user", "Hi" * count), "chosen": turn("assistant", "Yo"), "rejected": turn("assistant", "No")}
        for count in (1, 2, 40)
    ]
    (path := tmp_path / "pairs.json").write_text(json.dumps(pairs))
    run = [str(path), "--preset", "chat-preference", "--set", "seq_length=32", "--set", "overlong=drop", "--pack", "64"]

    def output(*arguments):
        with pytest.raises(SystemExit, match=r"^0$"):
            main([*arguments, *run])
        return capsys.readouterr().out

    report = output("check")
    assert "2 examples, no bad record\n  besides them, 1 example is left out: 1 too long" in report
    assert "1 rows built, from every example" in report and "not counted" in report
    shown = output("show", "--batch-size", "1")
    assert "answer_groups: 0 0 1 1\nanswer_orders: 0 1 0 1\nanswer_weights: 1.0 -1.0 1.0 -1.0" in shown
