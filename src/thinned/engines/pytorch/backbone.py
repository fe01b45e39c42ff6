"""A pretrained image model as a module from pixels to features. `transformers` builds it, from its own code alone."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from thinned._support.types import Arrays, Floats, Json
from thinned.engines.pytorch.devices import CPU, device_or_cpu, own_global_state, to_tensor
from thinned.nets.pretrained import Described, Pretrained

try:
    import transformers
    from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES as _KNOWN
except ModuleNotFoundError as error:
    if error.name != "transformers":
        raise
    raise ImportError(
        'a pretrained net needs transformers. Install it with: pip install ".[pretrained]"', name="transformers"
    ) from error

_LARGEST_SIDE = 4096
# Entries of a config that name code, files or other models to load, and the old labels.
_LEFT_OUT = ("implementation", "auto_map", "quantization", "custom_", "backbone", "label", "num_classes", "dtype")


class Backbone(nn.Module):
    """Takes images of any size, with pixels from 0 to 1. Gives features whose mean square is 1 in each row."""

    mean: Tensor
    std: Tensor

    def __init__(self, described: Described, model: nn.Module) -> None:
        super().__init__()
        self.size, self.model = described.size, model
        self.is_convolutional = any(isinstance(layer, nn.BatchNorm2d) for layer in model.modules())
        for name in ("mean", "std"):
            values = torch.tensor(getattr(described, name), dtype=torch.float32, device=CPU)
            self.register_buffer(name, values.view(-1, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        side = min(images.shape[2:])
        top, left = ((length - side) // 2 for length in images.shape[2:])
        images = images[:, :, top : top + side, left : left + side]
        if side != self.size:
            images = F.interpolate(images, self.size, mode="bicubic", antialias=True).clamp(0, 1)
        layout = torch.channels_last if self.is_convolutional else torch.contiguous_format
        outputs = self.model(((images - self.mean) / self.std).contiguous(memory_format=layout))
        features = outputs["logits" if "logits" in outputs else "pooler_output"].flatten(1)
        return F.rms_norm(features, features.shape[1:])

    @contextmanager
    def running(self, device_name: str, n_threads: int) -> Iterator[Callable[[Floats], Floats]]:
        """Gives a function from images to features. Outside the block, the weights are on the CPU."""
        device = device_or_cpu(device_name)
        with own_global_state(device, n_threads), torch.no_grad():
            try:
                self.to(device)
                yield lambda images: self(to_tensor(images, device)).cpu().numpy()
            finally:
                self.cpu()


def fetch(wanted: Pretrained) -> tuple[Described, Backbone]:
    """From the folder, from the hub's cache, or from the hub. Only safetensors weights are read."""
    name = str(wanted.name)
    with _quietly(f"cannot load the pretrained model {name!r}"):
        config = _config_of(name)
        size, mean, std = _preprocessing(name, config)
        described = Described(name, wanted.frozen, wanted.size or size, config, mean, std)
        return _checked(described, name, use_safetensors=True)


def own_side(name: str) -> int:
    """Of the images that a model was trained on. Its weights are not read."""
    with _quietly(f"cannot load the pretrained model {name!r}"):
        return _preprocessing(name, _config_of(name))[0]


def _config_of(name: str) -> Json:
    if name.startswith((".", "/")) and not (Path(name) / "config.json").is_file():
        raise ValueError("there is no such folder, or it has no config.json")
    return _harmless(transformers.PretrainedConfig.get_config_dict(name)[0])


def rebuild(described: Described, arrays: Arrays) -> Backbone:
    """From what a model file holds. Nothing is downloaded."""
    tensors = {name.removeprefix("model."): torch.from_numpy(np.array(array)) for name, array in arrays.items()}
    with _quietly(f"cannot rebuild the pretrained model {described.name!r}"):
        found, backbone = _checked(replace(described, config=_harmless(described.config)), None, state_dict=tensors)
        if found.n_features != described.n_features:
            raise ValueError(f"it gives {found.n_features} features, not {described.n_features}")
        return backbone


def _checked(described: Described, source: str | None, **options: Any) -> tuple[Described, Backbone]:
    """With no labels, a classifier of `transformers` gives the features that its last layer would get."""
    if not 0 < (described.size or 0) <= _LARGEST_SIDE:
        raise ValueError(f"its images would have a side of {described.size}")
    settings = dict(described.config)
    if (model_type := settings.pop("model_type")) == "timm_wrapper":
        config, kind = transformers.TimmWrapperConfig(**settings), transformers.TimmWrapperModel
    else:
        config = transformers.CONFIG_MAPPING[model_type].from_dict(settings, num_labels=0)
        kind = transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING[type(config)]
    with own_global_state(CPU, torch.get_num_threads()), CPU, torch.inference_mode(False):
        model, report = (kind[0] if isinstance(kind, tuple) else kind).from_pretrained(
            source, config=config, dtype=torch.float32, output_loading_info=True, **options
        )
        if report["missing_keys"]:
            raise ValueError(f"it has no weights for {min(report['missing_keys'])}")
        backbone = Backbone(described, model).eval()
        with torch.no_grad():
            n_features = backbone(torch.zeros(1, len(described.mean), 8, 8, dtype=torch.float32)).shape[1]
    return replace(described, n_features=n_features), backbone


def _harmless(config: Json) -> Json:
    """Only what describes the layers of an image classifier that the libraries themselves define."""

    def without_sources(entries: Json) -> Json:
        return {
            key: without_sources(value) if isinstance(value, dict) else value
            for key, value in entries.items()
            if not key.startswith("_") and not any(part in key for part in _LEFT_OUT)
        }

    config = without_sources(config)
    if "pretrained_cfg" in config or config.get("model_type") == "timm_wrapper":
        arguments = config.get("model_args") or {}
        is_numeric = all(np.asarray(value).dtype.kind in "biuf" for value in arguments.values())
        if not (str(config.get("architecture")).isidentifier() and is_numeric and "pretrained" not in arguments):
            raise ValueError("its timm architecture or arguments name something to load")
        if not transformers.utils.is_timm_available():
            raise ValueError("it needs timm: pip install timm, with a torchvision that matches your build of PyTorch")
        return config | {"model_type": "timm_wrapper"}
    if config.get("model_type") not in _KNOWN:
        raise ValueError(f"its type, {config.get('model_type')!r}, is not an image model that transformers defines")
    return config


def _preprocessing(name: str, config: Json) -> tuple[int, tuple[float, ...], tuple[float, ...]]:
    """The side of its images, and the mean and standard deviation of each channel."""
    if settings := config.get("pretrained_cfg"):
        return settings["input_size"][-1], settings["mean"], settings["std"]
    settings = transformers.ImageProcessingMixin.get_image_processor_dict(name)[0]
    size = (settings.get("do_center_crop") and settings.get("crop_size")) or settings["size"]
    size = (size.get("height") or size["shortest_edge"]) if isinstance(size, dict) else size
    if not settings.get("do_normalize", True):
        return size, (0.0,) * 3, (1.0,) * 3
    return size, settings["image_mean"], settings["image_std"]


@contextmanager
def _quietly(failure: str) -> Iterator[None]:
    """Without the library's report that the old labels' layer is unused, and with its errors as one kind."""
    logging = transformers.logging
    level, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except Exception as error:  # the hub, the configs and the models raise all sorts
        raise ValueError(f"{failure}: {' '.join(str(error).split())}") from None
    finally:
        logging.set_verbosity(level)
        if had_bars:
            logging.enable_progress_bar()
