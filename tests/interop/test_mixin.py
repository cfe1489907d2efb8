"""`LoaderMixin` in one process, against training and evaluation that take one example at a time."""

import gc
import json

import pytest
import torch
import transformers

import glmjax
from glmjax.interop import LoaderMixin
from glmjax.interop.mixin import feed
from glmjax.interop.mixin.arguments import training_loader
from tests.interop.batches import PANGU, T5, V2, pairs_loader
from tests.interop.mixin import (
    ANSWERS,
    PROMPTS,
    TOKENS,
    MySeq2SeqTrainer,
    MyTrainer,
    alone,
    arguments,
    assert_close,
    by_hand,
    examples,
    logged,
    tiny,
    weights,
)
from tests.loader.sources import GLM, assert_same, corpus


@pytest.fixture(autouse=True, scope="module")
def quick_collection():
    """Each run of a trainer starts by collecting garbage, which would walk all that has been imported."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.mark.parametrize(("pack", "accumulation", "smoothing"), [(None, 4, 0.0), (16, 1, 0.1), (16, 2, 0.0)])
def test_updates_are_those_of_the_weighted_mean_over_each_step(tmp_path, pack, accumulation, smoothing):
    loader, reference = examples(pack=pack), tiny()
    options = {"gradient_accumulation_steps": accumulation, "label_smoothing_factor": smoothing}
    args = arguments(tmp_path, num_train_epochs=2, include_num_input_tokens_seen="non_padding", **options)
    trainer = MyTrainer(model=tiny(), args=args, train_dataset=loader)
    trainer.train()
    losses = by_hand(reference, loader, 2, lambda model, number: alone(model, number, smoothing).mean())
    assert_close(logged(trainer), losses)
    assert_close(weights(trainer.model), weights(reference))
    assert_close(logged(trainer, "epoch")[:-1], [2 * (step + 1) / len(losses) for step in range(len(losses))])
    assert trainer.state.num_input_tokens_seen == 2 * TOKENS
    assert trainer.get_total_train_batch_size(trainer.args) == 4 and args.per_device_train_batch_size == 8


def test_the_default_arguments_train_three_epochs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trainer = MyTrainer(model=tiny(), args=transformers.TrainingArguments(), train_dataset=examples(pack=16))
    assert trainer.train().global_step == 6 and trainer.state.epoch == 3


def test_a_run_without_epochs_ends_after_its_steps(tmp_path):
    mixed = examples().replace(source=glmjax.Mixture([examples().source] * 2, [1, 3]))
    with pytest.raises(ValueError, match="no epoch; give max_steps"):
        MyTrainer(tiny(), arguments(tmp_path), train_dataset=mixed)
    for loader, options in ((mixed, {"max_steps": 4}), (mixed.replace(steps=4), {}), (examples(steps=4), {})):
        assert MyTrainer(tiny(), arguments(tmp_path, **options), train_dataset=loader).train().global_step == 4


def test_stages_train_and_join_a_saved_run(tmp_path):
    def trainer(loader, **options):
        args = arguments(tmp_path, save_strategy="steps", save_steps=1, gradient_accumulation_steps=2, **options)
        return MyTrainer(tiny(), args, train_dataset=loader)

    plain = examples(pack=16)
    staged = plain.replace(batch_size={0: 4, 1: 2}, pack={0: 16, 1: 32}, epochs=2)
    trainer(plain, max_steps=staged.steps).train()
    with pytest.raises(ValueError, match=r"from step 1 on, with pack=\{0: 16, 1: 32\}$"):
        trainer(examples(pack=32)).train(str(tmp_path / "checkpoint-1"))
    resumed, whole = trainer(staged), trainer(staged, include_num_input_tokens_seen="non_padding")
    resumed.train(str(tmp_path / "checkpoint-1"))
    assert whole.train().global_step == staged.steps and whole.state.num_input_tokens_seen == 2 * TOKENS
    assert logged(resumed) == logged(whole) and (weights(resumed.model) == weights(whole.model)).all()


def test_a_glm_run_of_steps_keeps_its_sampled_rows(tmp_path):
    loader = glmjax.Loader(corpus(), GLM, 4)
    assert_same(training_loader(loader, arguments(tmp_path, max_steps=4), None)[0], loader[0])
    assert not training_loader(loader, arguments(tmp_path, num_train_epochs=1), None).sampled


def test_resuming_builds_no_skipped_step_and_refuses_another_run(tmp_path, monkeypatch):
    def trainer(loader, accumulation=2):
        saving = {"save_strategy": "steps", "save_steps": 1, "gradient_accumulation_steps": accumulation}
        return MyTrainer(tiny(attention_dropout=0.5), arguments(tmp_path, max_steps=6, **saving), train_dataset=loader)

    whole, built, collate = trainer(examples()), [], feed.collate_each
    whole.train()
    monkeypatch.setattr(feed, "collate_each", lambda loader, steps: built.extend(steps) or collate(loader, steps))
    for done in (3, 5):
        resumed = trainer(examples())
        built.clear()
        resumed.train(str(tmp_path / f"checkpoint-{done}"))
        assert logged(resumed) == logged(whole) and (weights(resumed.model) == weights(whole.model)).all()
    assert set(built) == {4, 5}

    other_data = examples().replace(source=glmjax.Pairs.from_lists(ANSWERS, PROMPTS))
    for loader, message in ((examples(seed=1), "seed was 0 and is 1"), (other_data, r"data\.digest was")):
        with pytest.raises(ValueError, match=message):
            trainer(loader).train(resume_from_checkpoint=True)
    path = tmp_path / "checkpoint-6" / "loader_state.json"
    assert examples(epochs=1, pass_number=1).resume(json.loads(path.read_text())) == 3
    for damage in (lambda: path.write_text("[]"), lambda: path.write_text("{"), path.unlink):
        damage()
        with pytest.raises(ValueError, match=r"loader_state\.json.*from_pretrained"):
            trainer(examples()).train(resume_from_checkpoint=True)


@pytest.mark.parametrize(("pack", "rows"), [(None, 8), (16, 1)])
def test_evaluation_is_the_weighted_mean_and_predictions_keep_the_order(tmp_path, pack, rows):
    model, seen = tiny(), []
    args = arguments(tmp_path, per_device_eval_batch_size=rows, include_for_metrics=["loss", "inputs"])
    trainer = MyTrainer(model, args, eval_dataset={"a": examples(pack=pack), "b": examples(V2, pack=pack)})
    each = [alone(model, number).detach() for number in range(9)]
    means, metrics = [losses.mean() for losses in each], trainer.evaluate()
    assert_close([metrics["eval_a_loss"], metrics["eval_b_loss"]], [sum(means) / 9, torch.cat(each).mean()])
    trainer.compute_metrics = lambda prediction: seen.append(prediction) or {}
    output = trainer.predict(examples(pack=pack))
    assert [labels[labels >= 0].tolist() for labels in output.label_ids] == [[*ids, V2.eos_id] for ids in ANSWERS]
    assert len(output.predictions) == 9 and seen[0].inputs[:, 2].tolist() == list(range(10, 19))
    assert_close(seen[0].losses, means)


@pytest.mark.parametrize("method", ["evaluate", "predict"])
def test_evaluation_reports_the_loss_of_an_override(tmp_path, method):
    class Doubling(MyTrainer):
        def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
            del inputs["labels"]
            loss, outputs = super().compute_loss(model, inputs, True, num_items_in_batch)
            return (2 * loss, outputs) if return_outputs else 2 * loss

    model = tiny()
    result = getattr(Doubling(model, arguments(tmp_path)), method)(examples(pack=16), metric_key_prefix="own")
    expected = 2 * sum(alone(model, number).mean().item() for number in range(9)) / 9
    assert_close(getattr(result, "metrics", result)["own_loss"], expected)


def test_metrics_by_batch_learn_of_the_last_one(tmp_path):
    calls = []

    def metrics(prediction, compute_result):
        calls.append((len(prediction.label_ids), compute_result))
        return {}

    MyTrainer(tiny(), arguments(tmp_path, batch_eval_metrics=True), compute_metrics=metrics).evaluate(examples())
    assert calls == [(4, False), (4, False), (1, True)]


def generating(folder, model, **options):
    args = arguments(folder, transformers.Seq2SeqTrainingArguments, predict_with_generate=True)
    return MySeq2SeqTrainer(model, args, **options)


@pytest.mark.parametrize(("phase", "pack"), [("train", 16), ("eval", None)])
def test_a_decoder_generates_from_prompts_alone_against_whole_references(tmp_path, phase, pack):
    model, config = tiny(eos_token_id=None), V2.replace(phase=phase, max_target_length=3 if phase == "eval" else 7)
    output = generating(tmp_path, model).predict(examples(config, pack=pack), max_new_tokens=2)
    prompts = [torch.tensor([[V2.gmask_id, V2.sop_id, *prompt]]) for prompt in PROMPTS]
    expected = [model.generate(ids, max_new_tokens=2)[0, -2:].tolist() for ids in prompts]
    assert output.predictions[:, :2].tolist() == expected
    assert [labels[labels >= 0].tolist() for labels in output.label_ids] == ANSWERS
    assert ("test_loss" in output.metrics) == (phase == "train")


def test_references_that_were_cut_on_loading_are_refused_before_training(tmp_path):
    cut = pairs_loader(V2.replace(phase="eval", max_target_length=4))
    with pytest.raises(ValueError, match="cut from 3 tokens to 2 on loading"):
        generating(tmp_path, tiny(), eval_dataset=cut, compute_metrics=dict)
    with pytest.raises(ValueError, match="no targets"):
        MyTrainer(tiny(), arguments(tmp_path)).evaluate(cut)


def test_an_encoder_decoder_trains_packed_as_unpacked_and_generates(tmp_path):
    config, trained = T5.replace(sentinel_ids=(99, 1), loss_per="example"), []
    for loader, accumulation in ((examples(config, 12), 1), (examples(config, 4, pack=16), 4)):
        sizes = {"d_kv": 8, "d_ff": 16, "num_decoder_layers": 1, "dropout_rate": 0.0, "decoder_start_token_id": 5}
        trainer = generating(tmp_path, tiny("t5", transformers.AutoModelForSeq2SeqLM, **sizes))
        trainer.train_dataset, trainer.args.num_train_epochs = loader, 1
        trainer.args.gradient_accumulation_steps = accumulation
        assert trainer.train().global_step == 1
        trained.append(weights(trainer.model))
    assert_close(*trained)
    output = trainer.predict(loader, max_new_tokens=2)
    assert [labels[labels >= 0].tolist() for labels in output.label_ids] == ANSWERS
    assert output.predictions[:, 0].tolist() == [config.start_id] * 9  # which it was trained to follow, unlike 5
    assert trainer.predict(loader, max_new_tokens=2, decoder_start_token_id=7).predictions[0, 0] == 7


def test_a_mixture_of_experts_keeps_its_balancing_loss(tmp_path):
    model = tiny("mixtral", num_local_experts=4, output_router_logits=True, router_aux_loss_coef=0.3)
    loader = examples(V2, 12, steps=1)
    expected = model(**glmjax.interop.to_torch(glmjax.collate(V2, *loader.replace(epochs=1)[0]), "hf")).loss.item()
    accumulating = MyTrainer(model, arguments(tmp_path, gradient_accumulation_steps=2, per_device_eval_batch_size=12))
    assert_close(accumulating.evaluate(loader)["eval_loss"], expected)
    assert_close(MyTrainer(model, arguments(tmp_path), train_dataset=loader).train().training_loss, expected)


def test_a_model_that_only_a_square_mask_isolates_gets_one(tmp_path):
    trainer = MyTrainer(tiny("mpt"), arguments(tmp_path, num_train_epochs=1), train_dataset=examples(pack=16))
    trainer.train()
    assert_close(logged(trainer), by_hand(tiny("mpt"), examples(pack=16), 1))


def test_attention_that_restarts_alone_gets_a_square_mask_unless_that_would_replace_a_window(tmp_path):
    def first(model):
        return next(iter(MyTrainer(model, arguments(tmp_path), train_dataset=loader).get_train_dataloader()))

    loader = glmjax.Loader(glmjax.Corpus.from_lists([[11, 12, 13]] * 9), PANGU.replace(reset_position_ids=False), 2)
    assert (first(tiny())["attention_mask"] == 0).sum(-1).max() == 4
    with pytest.raises(ValueError, match="would replace a sliding window; give reset_position_ids"):
        first(tiny("mistral", sliding_window=3))


def test_the_probe_keeps_rows_where_it_can_and_sees_faint_leaks_and_wrong_positions(tmp_path):
    def first(model):
        return next(iter(MyTrainer(model, arguments(tmp_path), train_dataset=examples(pack=16)).get_train_dataloader()))

    model = tiny().bfloat16()
    assert first(model)["input_ids"].shape == (4, 16)
    model.float().model.norm.register_forward_hook(lambda _, inputs, output: output + 1e-3 * output.cumsum(1))
    with pytest.raises(ValueError, match="depend on its neighbour"):
        first(model)
    with pytest.raises(ValueError, match="as 'square', an example's logits depend on its place"):
        first(tiny("bart", decoder_layers=1, decoder_attention_heads=2, decoder_ffn_dim=16))


@pytest.mark.parametrize("kind", ["mamba", "bloom"])
def test_a_model_that_cannot_isolate_is_refused_only_for_shared_rows(tmp_path, kind):
    model = tiny(kind)
    model.get_input_embeddings().eval()
    trainer, state = (
        MyTrainer(model, arguments(tmp_path, max_steps=1), train_dataset=examples(pack=16)),
        torch.get_rng_state(),
    )
    with pytest.raises(ValueError, match="cannot keep packed examples apart"):
        next(iter(trainer.get_train_dataloader()))
    assert model.training and not model.get_input_embeddings().training and torch.get_rng_state().equal(state)
    with pytest.raises(ValueError, match="cannot keep packed examples apart"):
        trainer.evaluate(glmjax.Loader(glmjax.Corpus.from_lists([[11, 12, 13]] * 9), PANGU, 2))
    assert_close(trainer.evaluate(examples())["eval_loss"], sum(alone(model, n).mean().item() for n in range(9)) / 9)


@pytest.mark.parametrize(
    ("options", "loader", "message"),
    [
        ({"per_device_train_batch_size": 1}, {}, "is the global batch, and gives 4 rows"),
        ({"gradient_accumulation_steps": 3}, {}, "multiple of accumulation=3"),
        ({}, {"accumulation": 2}, "set only the latter"),
        ({}, {"world_size": 2}, "the trainer is rank 0 of 1"),
        ({}, {"steps": 0}, "no steps to train on"),
        ({}, {"epochs": 2}, "give num_train_epochs"),
        ({"max_steps": 3}, {"steps": 2}, "ends after 2 steps"),
        ({"num_train_epochs": 1}, {"steps": 2}, "ends after 2 steps"),
        ({}, {"split": "1,1,0", "part": "valid"}, "a loader for training"),
        ({"data_seed": 1}, {}, "data_seed=1 does not apply"),
        ({"train_sampling_strategy": "group_by_length"}, {}, "the loader orders"),
        ({"dataloader_num_workers": 2}, {}, "needs no workers"),
        ({"dataloader_drop_last": True}, {}, "filler completes"),
        ({"auto_find_batch_size": True}, {}, "raise gradient_accumulation_steps"),
        ({"ignore_data_skip": True}, {}, "skipping costs nothing"),
        ({"accelerator_config": {"split_batches": True}}, {}, "its own rows"),
    ],
)
def test_arguments_that_the_loader_cannot_honour_are_refused(tmp_path, options, loader, message):
    with pytest.raises(ValueError, match=message):
        MyTrainer(tiny(), arguments(tmp_path, **options), train_dataset=examples(**loader))


@pytest.mark.parametrize("name", ["loss_is_scaled_for_ga", "_save_checkpoint"])
def test_a_trainer_that_would_skip_an_override_is_refused(monkeypatch, name):
    monkeypatch.delattr(transformers.Trainer, name)
    with pytest.raises(ImportError, match=f"needs Trainer.{name}"):
        MyTrainer()


def test_other_misuse_is_refused_and_arguments_that_agree_are_not(tmp_path):
    args = arguments(tmp_path, per_device_train_batch_size=4, data_seed=5, num_train_epochs=2, label_names=["labels"])
    trainer = MyTrainer(tiny(), args, train_dataset=examples(seed=5, epochs=2))
    trainer.args.gradient_accumulation_steps = 2  # as a search for hyperparameters does
    assert len(next(iter(trainer.get_train_dataloader()))["input_ids"]) == 2
    for name in ("data_collator", "compute_loss_func"):
        with pytest.raises(ValueError, match=f"{name} does not apply"):
            MyTrainer(tiny(), arguments(tmp_path), **{name: print})
    for name in ("train_dataset", "eval_dataset"):
        with pytest.raises(TypeError, match=r"must be a glmjax\.Loader"):
            MyTrainer(tiny(), arguments(tmp_path), **{name: [{"input_ids": [1]}]})
    with pytest.raises(TypeError, match="language models, got Linear"):
        MyTrainer(torch.nn.Linear(1, 1), arguments(tmp_path))
    with pytest.raises(TypeError, match="must come first"):
        type("Backwards", (transformers.Trainer, LoaderMixin), {})
    with pytest.raises(TypeError, match="replace the compute_loss of Own"):
        type("Mixed", (LoaderMixin, type("Own", (transformers.Trainer,), {"compute_loss": print})), {})
