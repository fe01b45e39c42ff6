"""Pretrained nets, as small models with random weights in a folder. `benchmarks/photos.py` checks real ones."""

import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from tests.engines.test_images import write_folder
from thinned import DropoutClassifier, DropoutRegressor, Pretrained, diagnose, load
from thinned._support.files import read_container, write_container
from thinned.cli import main
from thinned.engines.pytorch.backbone import Backbone

MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.25, 0.3]
y = np.arange(90) % 3
X = (np.random.default_rng(0).integers(120, size=(90, 3, 16, 16)) + 120 * np.eye(3)[y, :, None, None]).astype(np.uint8)


def save_model(folder, kind="resnet"):
    torch.manual_seed(0)
    if kind == "resnet":
        config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 24], depths=[1, 1], layer_type="basic")
    else:
        sizes = {"hidden_size": 24, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
        config = transformers.ViTConfig(image_size=16, patch_size=8, **sizes)
    model = transformers.AutoModelForImageClassification.from_config(config).eval()
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"size": 16, "image_mean": MEAN, "image_std": STD}))
    return model


@pytest.mark.parametrize("kind", ["resnet", "vit"])
def test_frozen_features_are_what_the_last_layer_would_get_and_the_file_needs_no_source(tmp_path, kind):
    original, seen = save_model(tmp_path / "net", kind), []
    original.classifier.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].detach().flatten(1).numpy()))
    original(torch.tensor((X / 255 - np.reshape(MEAN, (3, 1, 1))) / np.reshape(STD, (3, 1, 1))).float())
    expected = seen[0] / np.sqrt(np.square(seen[0]).mean(axis=1, keepdims=True))
    for pixels in (X / 255, X):
        model = DropoutClassifier(network=Pretrained(tmp_path / "net"), max_iter=15, random_state=0).fit(pixels, y)
        np.testing.assert_allclose(model.encoder_.transform(pixels), expected, atol=1e-4)
    assert model.engine_ == "sparse" and model.score(X, y) > 0.9
    model.save(tmp_path / "model")
    shutil.rmtree(tmp_path / "net")
    for again in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(again.predict_proba(X), model.predict_proba(X), atol=1e-5)
    with torch.no_grad():
        np.testing.assert_allclose(model.to_torch()(torch.tensor(X) / 255), model.predict_proba(X), atol=1e-5)


def test_augmentation_makes_its_weights_learn_and_they_load(tmp_path):
    before = save_model(tmp_path / "net").resnet.embedder.embedder.convolution.weight.detach().numpy()
    model = DropoutClassifier(network=Pretrained(tmp_path / "net"), augment="flip", max_iter=12, random_state=0)
    model.fit(X[:60], y[:60]).save(tmp_path / "model")
    shutil.rmtree(tmp_path / "net")
    assert model.engine_ == "torch" and 0 < np.abs(model.networks_[0].weights[0] - before).max() < 0.01
    loaded = load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert loaded.predict_samples(X, 3).std(axis=0).max() > 0 and diagnose(loaded, X[60:], y[60:]).to_html()
    assert loaded.set_params(warm_start=True).fit(X, y, X_val=X, y_val=y).score(X, y) > 0.8


def test_the_command_line_runs_the_net_once_for_each_image(in_tmp, monkeypatch):
    save_model(in_tmp / "net")
    write_folder(in_tmp / "photos", X[..., 2:], y)
    counts, forward = [], Backbone.forward
    monkeypatch.setattr(Backbone, "forward", lambda self, images: counts.append(len(images)) or forward(self, images))
    main(["fit", "photos", "--pretrained", "net", "-o", "m", "--epochs", "15", "--report", "report.html"])
    assert sum(counts) == len(X) + 1  # a blank image tells the number of features
    shutil.rmtree("net")
    main(["predict", "m", "photos/class1", "-o", "out.csv"])
    assert set(pd.read_csv("out.csv").prediction) == {"class1"}


def test_grey_images_of_another_shape_serve_a_regressor(tmp_path):
    save_model(tmp_path)
    images = X[:, :1, :, :9]
    model = DropoutRegressor(network=Pretrained(tmp_path), max_iter=30, random_state=0).fit(images, y == 0)
    assert model.score(images, y == 0) > 0.8 and model.predict_interval(images).shape == (90, 2)


@pytest.mark.parametrize(
    ("settings", "images", "message"),
    [
        ({}, X.transpose(0, 2, 3, 1), "channels are last"),
        ({}, X - 100.0, "from -100 to"),
        ({"augment": "flip"}, X, "frozen=False"),
    ],
)
def test_bad_input_is_named(tmp_path, settings, images, message):
    with pytest.raises(ValueError, match=message):
        DropoutClassifier(network=Pretrained(tmp_path, frozen=True), **settings).fit(images, y)


def test_a_folder_without_safe_weights_is_refused(tmp_path):
    torch.save(save_model(tmp_path).state_dict(), tmp_path / "pytorch_model.bin")
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(ValueError, match=r"cannot load the pretrained model .*safetensors"):
        DropoutClassifier(network=Pretrained(tmp_path)).fit(X, y)


def test_a_model_file_cannot_name_code_to_run(tmp_path):
    save_model(tmp_path / "net", "vit")
    (tmp_path / "net" / "own.py").write_text("raise SystemExit")
    DropoutClassifier(network=Pretrained(tmp_path / "net"), max_iter=1).fit(X, y).save(tmp_path / "model")

    def load_with(**entries):
        content, arrays = read_container(tmp_path / "model", "model")
        content["encoder"]["pretrained"]["config"] |= entries
        write_container(tmp_path / "changed", "model", content, arrays)
        return load(tmp_path / "changed")

    code = {"AutoModelForImageClassification": f"{tmp_path / 'net'}--own.Net"}
    config = load_with(auto_map=code, _attn_implementation_internal="eager").encoder_.backbone.model.config
    assert not hasattr(config, "auto_map") and config._attn_implementation == "sdpa"
    with pytest.raises(ValueError, match="'own', is not an image model"):
        load_with(model_type="own", auto_map=code)
    with pytest.raises(ValueError, match="name something to load"):
        load_with(model_type="timm_wrapper", architecture=f"local-dir:{tmp_path}")
    with pytest.raises(ValueError, match="has no weights for"):
        load_with(num_hidden_layers=2)
