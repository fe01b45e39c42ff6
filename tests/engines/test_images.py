"""Batch normalisation and augmentation."""

import numpy as np
import optuna
import pytest
import torch
from PIL import Image

from tests.conftest import assert_same_weights, make_classes
from tests.engines.test_torch_engine import make_images
from tests.torch.test_skipping import force_kernels
from thinned import ConvNet, DropoutClassifier, DropoutRegressor, load
from thinned.cli import main
from thinned.engines.pytorch import engine
from thinned.engines.pytorch.augmentation import augmented
from thinned.engines.pytorch.noise import Thinner
from thinned.engines.pytorch.stack import Stack
from thinned.training.run import Run
from thinned.tuning.space import Space

NET = ConvNet((16, 16), pooling=(3, 2), dense=(8,), batch_norm=True)
X, y = make_images()


def test_an_augmented_image_is_the_padded_one_cut_at_a_shift_and_perhaps_mirrored():
    image = np.random.default_rng(0).random((3, 24, 12), np.float32)
    padded = np.pad(image, [(0, 0), (2, 2), (1, 1)], "edge")
    cuts = [padded[:, top : top + 24, left : left + 12] for top in range(5) for left in range(3)]
    mirrored, batch = [cut[..., ::-1] for cut in cuts], torch.tensor(image).expand(400, -1, -1, -1)
    expected = {("shift",): cuts, ("flip",): [image, image[..., ::-1]], ("flip", "shift"): cuts + mirrored}
    for kinds, possible in expected.items():
        found = augmented(batch, kinds, seed=0, first_example=0)
        assert {each.numpy().tobytes() for each in found} == {each.tobytes() for each in possible}
    assert torch.equal(augmented(batch[100:], kinds, 0, first_example=100), found[100:])
    assert torch.equal(augmented(batch.permute(0, 2, 3, 1), kinds, 0, 0), found.permute(0, 2, 3, 1))
    assert torch.equal(augmented(batch[:, 0], kinds, 0, 0), found[:, 0])


def test_flips_reach_the_training_rows_alone_and_are_never_assumed():
    images, is_left = np.zeros((200, 1, 12, 12), np.uint8), np.arange(200) % 2 == 0
    images[is_left, :, :, :4], images[~is_left, :, :, -4:] = 255, 255
    settings = {"network": NET, "max_iter": 8, "early_stopping": False, "random_state": 0}
    model = DropoutClassifier(**settings).fit(images, is_left)
    assert model.recipe_.augment == ("shift",) and model.score(images, is_left) == 1
    model.set_params(augment=("shift", "flip")).fit(images, is_left, X_val=images[:2], y_val=is_left[:2])
    truth = model.predict_proba(images[:2])[[0, 1], [1, 0]]
    assert truth.max() < 0.8 and model.history_.validation_loss.iloc[-1] == pytest.approx(
        -np.log(truth).mean(), abs=0.01
    )
    assert DropoutRegressor(network=NET, max_iter=1).fit(images, is_left).recipe_.augment is None


def test_an_interrupted_fit_resumes_to_the_same_weights_and_they_load(tmp_path, monkeypatch):
    settings = {"network": NET, "augment": ["flip", "shift"], "max_iter": 4, "random_state": 0}
    whole, advance = DropoutClassifier(**settings).fit(X, y), Run.advance

    def interrupted(run, n_threads):
        if len(run.history) == 2:
            raise KeyboardInterrupt
        advance(run, n_threads)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("thinned.training.checkpoint._SECONDS", 0)
        patch.setattr(Run, "advance", interrupted)
        DropoutClassifier(**settings, checkpoint=tmp_path / "checkpoint").fit(X, y)
    seen = []
    monkeypatch.setattr(engine, "augmented", lambda *given: seen.append(len(given[0])) or augmented(*given))
    DropoutClassifier(**settings, checkpoint=tmp_path / "checkpoint").fit(X, y).save(tmp_path / "model")
    assert sum(seen) == 2 * 180
    assert_same_weights(load(tmp_path / "model"), whole)
    np.testing.assert_allclose(load(tmp_path / "model").predict_proba(X[:1]), whole.predict_proba(X)[:1], atol=1e-5)


@pytest.mark.parametrize("is_classic", [False, True])
def test_the_fused_passes_give_the_gradients_of_float64_on_the_same_masks(monkeypatch, is_classic):
    recipe = DropoutClassifier(network=NET, dropout=0.3, input_dropout=0.1, max_iter=1).fit(X, y).recipe_
    stack = Stack.of_convnet(NET, "relu", X.shape[1:], 3).to_empty(device="cpu")
    stack.randomize(0)
    images, ran = torch.randn(20, *X.shape[1:]).to(memory_format=torch.channels_last), force_kernels(monkeypatch)

    def gradients(dtype):
        outputs = stack.to(dtype)(images.to(dtype), Thinner(recipe, 7, 3, 5, is_classic))
        return [each.double() for each in torch.autograd.grad(outputs.square().mean(), list(stack.parameters()))]

    torch.testing.assert_close(gradients(torch.float32), gradients(torch.float64), rtol=1e-3, atol=1e-5)
    assert (ran.count("pool"), ran.count("rectify"), ran.count("correlate")) == (2, 3, 2)


def test_a_net_learns_in_bfloat16(monkeypatch):
    ran = force_kernels(monkeypatch)
    monkeypatch.setattr(engine, "has_bfloat16", lambda device: True)
    assert DropoutClassifier(network=NET, max_iter=12, random_state=0).fit(X, y).score(X, y) > 0.9 and "pool" in ran


def test_a_search_keeps_dropout_away_from_the_normalised_layers():
    model = DropoutClassifier(network=NET, max_iter=1).fit(X, y)
    tried = Space(model.recipe_, model.get_params(), for_blend=False).recipe(optuna.create_study().ask())
    assert tried.dropout[0] == 0 < tried.dropout[1] == tried.dropout[2]


def test_augmentation_needs_images_and_known_names():
    with pytest.raises(ValueError, match="only for images"):
        DropoutClassifier(augment="flip").fit(*make_classes())
    with pytest.raises(ValueError, match="needs images"):
        DropoutClassifier(augment="flip", network=lambda shape, n: torch.nn.Linear(shape[0], n)).fit(*make_classes())
    with pytest.raises(ValueError, match=r"augment=\('rotate',\) is not allowed: use 'shift' or 'flip'"):
        DropoutClassifier(augment=("rotate",), network=NET).fit(X, y)


def write_folder(folder, images, labels):
    for i, (image, label) in enumerate(zip(images, labels, strict=True)):
        (folder / f"class{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.transpose(1, 2, 0)).save(folder / f"class{label}" / f"{i}.png")


@pytest.mark.parametrize(
    ("options", "network", "augment"),
    [
        ("", ConvNet((32, 64), dense=(), batch_norm=True), ("shift",)),
        ("--augment none --hidden 8", ConvNet((32, 64), dense=(8,), batch_norm=True), None),
        ("--channels 4 --augment shift,flip", ConvNet((4,)), ("flip", "shift")),
        ("--dropout 0,0,0.5,0.5", ConvNet(), None),
    ],
)
def test_the_command_line_shapes_a_net_for_a_folder(in_tmp, options, network, augment):
    write_folder(in_tmp / "photos", X[:40], y[:40])
    main(["fit", "photos", "-o", "m", "--epochs", "1", "--image-size", "16", *options.split()])
    assert (load("m").recipe_.network, load("m").recipe_.augment) == (network, augment)
