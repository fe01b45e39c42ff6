"""Whole runs of `thinned fit` on images, scored on their test sets.

The pretrained nets need `transformers` and, for ResNet-18, `timm`. Their features are first checked against those of
the library's own preprocessing.
"""

import shlex
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import arguments, machine, print_header, print_row, seconds
from PIL import Image

from thinned import load
from thinned.data import read_dataset

CIFAR = (
    "--channels 32,96,96,192,192 --pooling 2,2,1,2,2 --hidden none --batch-norm --augment shift,flip "
    "--dropout 0,0,0,0,0.1 --schedule linear --weight-decay 0.15 --epochs 20 --no-early-stopping"
)
RUNS = {
    "defaults": ("tiny-imagenet-10", ""),
    "resnet": ("tiny-imagenet-10", "--pretrained timm/resnet18.a1_in1k"),
    "dinov2": ("tiny-imagenet-10", "--pretrained facebook/dinov2-small --image-size 112"),
    "cifar": ("cifar10", CIFAR),
}


@torch.no_grad()
def check_features(model: object, images: np.ndarray) -> None:
    from transformers import AutoImageProcessor, AutoModelForImageClassification

    encoder = model.encoder_
    name, side = encoder.described.name, encoder.described.size
    theirs, seen = AutoModelForImageClassification.from_pretrained(name), []
    *_, last = (layer for layer in theirs.modules() if isinstance(layer, torch.nn.Linear))
    last.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    processor = AutoImageProcessor.from_pretrained(name)
    if name.startswith("timm/"):  # it would first enlarge the image, and then cut a margin off
        processor.val_transforms.transforms = processor.val_transforms.transforms[2:]
    options = {} if name.startswith("timm/") else {"do_resize": False, "do_center_crop": False}
    pictures = [Image.fromarray(image.transpose(1, 2, 0)).resize((side, side)) for image in images]
    theirs(**processor(pictures, return_tensors="pt", **options))
    likeness = torch.cosine_similarity(seen[0], torch.from_numpy(encoder.transform(images)))
    assert likeness.min() > 0.999, likeness


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("runs", nargs="*", default=list(RUNS))
    options = parser.parse_args()
    print(machine())
    print_header("data", "options", "test accuracy, %", "fit, s")
    for folder, settings in map(RUNS.__getitem__, options.runs):
        with tempfile.TemporaryDirectory() as scratch:
            path, data = Path(scratch) / "model", options.data / folder
            command = [sys.executable, "-m", "thinned", "fit", data, "-o", path, "--seed", "0", *shlex.split(settings)]
            elapsed = seconds(partial(subprocess.run, command, check=True, stdout=sys.stderr))
            model = load(path)
        X, y, _ = read_dataset(data, None, part="test", image_shape=model.encoder_.shape)
        if "--pretrained" in settings:
            check_features(model, X[:4])
        print_row([folder, f"`{settings}`" if settings else "", 100 * model.score(X, y), elapsed])
