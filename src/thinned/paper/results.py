"""The paper's tables of test errors, each as a declaration of its rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from thinned import ConvNet
from thinned._support.types import SettingValues
from thinned.paper import pictures, sounds, texts
from thinned.paper.lab import Lab, Outcome, Split
from thinned.paper.recipes import DROPOUT, MAX_NORM, epochs, sgd


class Trial(NamedTuple):
    label: str
    paper: float | None  # its test error, in per cent
    parameters: SettingValues
    seeds: int = 1


def _table(lab: Lab, split: Split, rows: Sequence[Trial], note: str, top5: float | None = None) -> Outcome:
    records = []
    for label, paper, parameters, n_seeds in rows:
        seeds = range(lab.by_scale(1, n_seeds, n_seeds))
        found = [lab.measure(label, parameters | {"random_state": seed}, split) for seed in seeds]
        record = {"net": label, "paper": paper, "ours": float(np.mean([each["error"] for each in found]))}
        if top5:
            record |= {"paper, top-5": top5, "ours, top-5": found[0].get("top5_error")}
        record |= {"training": found[0]["train_error"], "epochs": parameters["max_iter"]}
        if len(found) > 1:
            record["seeds"] = ", ".join(f"{each['error']:.2f}" for each in found)
        records.append(record)
    sizes = f"{len(split.y):,} training and {len(split.y_test):,} test rows"
    return Outcome(records, f"Error in per cent; {sizes}. {note}".strip())


def mnist(lab: Lab) -> Outcome:
    both = DROPOUT | MAX_NORM
    # With Adam, since logistic units barely move under SGD in so few epochs.
    logistic: SettingValues = {"activation": "logistic", "learning_rate_init": 0.002, "schedule": "linear"}
    narrow, deep = logistic | {"hidden_layer_sizes": (800,) * 2}, logistic | {"hidden_layer_sizes": (1024,) * 3}
    rows = [
        Trial("plain, 2×800 logistic", 1.60, narrow | epochs(lab, 15)),
        Trial("dropout, 3×1024 logistic", 1.35, deep | DROPOUT | epochs(lab, 20)),
        Trial("dropout, 3×1024 ReLU", 1.25, sgd((1024,) * 3, 0.05) | DROPOUT | epochs(lab, 30)),
        Trial("+ max-norm, 3×1024", 1.06, sgd((1024,) * 3) | both | epochs(lab, 100), seeds=3),
        Trial("+ max-norm, 3×2048", 1.04, sgd((2048,) * 3) | both | epochs(lab, 15)),
        Trial("+ max-norm, 2×4096", 1.01, sgd((4096,) * 2) | both | epochs(lab, 10)),
        Trial("+ max-norm, 2×8192", 0.95, sgd((8192,) * 2) | both | epochs(lab, 4)),
    ]
    return _table(lab, pictures.read_mnist(lab), rows, "")


def regularizers(lab: Lab) -> Outcome:
    net = sgd((1024, 1024, 2048), 0.05) | epochs(lab, 50)
    l2 = {"l2": 2e-5}
    rows = [
        Trial("L2", 1.62, net | l2),
        Trial("L2 + L1", 1.60, net | l2 | {"l1": 1e-6}),
        Trial("max-norm", 1.35, net | MAX_NORM),
        Trial("dropout + L2", 1.25, net | DROPOUT | l2),
        Trial("dropout + max-norm", 1.05, net | DROPOUT | MAX_NORM),
    ]
    return _table(lab, pictures.read_mnist(lab), rows, "1024-1024-2048 ReLUs.")


def noise(lab: Lab) -> Outcome:
    net = sgd((1024, 1024)) | DROPOUT | MAX_NORM | epochs(lab, 40)
    rows = [Trial("Bernoulli", 1.08, net), Trial("Gaussian", 0.95, net | {"noise": "gaussian"})]
    return _table(lab, pictures.read_mnist(lab), rows, "2×1024 ReLUs with max-norm.")


def pretraining(lab: Lab) -> Outcome:
    split, sizes = pictures.read_mnist(lab), (1024, 1024)
    denoising = {"hidden_layer_sizes": sizes, "input_dropout": 0.5, "learning_rate_init": 0.001} | epochs(lab, 6, 200)
    autoencoder = lab.autoencoder(split.X, denoising)
    net = sgd(sizes, 0.05) | epochs(lab, 25) | {"init": autoencoder}
    rows = [
        Trial("pretrained, plain fine-tuning", 1.18, net),
        Trial("pretrained, dropout fine-tuning", 0.92, net | DROPOUT),
        Trial("random start, dropout", None, net | DROPOUT | {"init": None}),
    ]
    note = f"2×1024 ReLUs from a denoising autoencoder ({autoencoder.max_iter} epochs a stage); "
    note += "the paper's was a deep belief net."
    return _table(lab, split, rows, note)


def _convolutional(lab: Lab, split: Split, papers: Sequence[float], n_epochs: int, preprocess: str | None) -> Outcome:
    channels, width = lab.by_scale(((8, 16, 32), 64), ((32, 48, 96), 1024), ((96, 128, 256), 2048))
    net: SettingValues = {
        "network": ConvNet(channels, kernel=5, pooling=3, dense=(width, width)),
        "preprocess": preprocess,
    }
    # In short runs, Adam gets the nets with dropout much further than the paper's SGD does.
    adam: SettingValues = {"learning_rate_init": 0.0015}
    momentum: SettingValues = {"solver": "sgd", "learning_rate_init": 0.03, "momentum": 0.95}
    net |= lab.by_scale(adam, adam, momentum) | {"schedule": "linear", "max_norm": 4.0} | epochs(lab, n_epochs, 500)
    variants: dict[str, SettingValues] = {
        "no dropout": {},
        "in dense layers": {"dropout": (0, 0, 0.5, 0.5, 0.5)},
        "in all layers": {"input_dropout": 0.1, "dropout": (0.25, 0.25, 0.5, 0.5, 0.5)},
    }
    rows = [Trial(label, paper, net | rates) for (label, rates), paper in zip(variants.items(), papers, strict=True)]
    return _table(lab, split, rows, f"Convolutions of {channels} channels, then 2×{width} units.")


def cifar10(lab: Lab) -> Outcome:
    return _convolutional(lab, pictures.read_cifar(lab, "cifar10"), (14.98, 14.32, 12.61), 30, None)


def cifar100(lab: Lab) -> Outcome:
    return _convolutional(lab, pictures.read_cifar(lab, "cifar100"), (43.48, 41.26, 37.20), 30, None)


def svhn(lab: Lab) -> Outcome:
    return _convolutional(lab, pictures.read_svhn(lab), (3.95, 3.02, 2.55), 20, "auto")


def imagenet(lab: Lab) -> Outcome:
    side, shrink = lab.by_scale((64, 8), (112, 2), (224, 1))
    channels, dense = ([size // shrink for size in sizes] for sizes in ((96, 256, 384, 384, 256), (4096, 4096)))
    alexnet = ConvNet(channels, kernel=(11, 5, 3, 3, 3), stride=(4, 1, 1, 1, 1), pooling=(3, 3, 1, 1, 3), dense=dense)
    net: SettingValues = {"network": alexnet, "dropout": (0, 0, 0, 0, 0, 0.5, 0.5), "preprocess": "auto", "l2": 2.5e-4}
    net |= {"solver": "sgd", "learning_rate_init": 0.01} | epochs(lab, 10, 90)
    note = f"AlexNet at 1/{shrink} width on centre crops of {side} pixels, "
    note += "without its augmentation and response normalisation."
    return _table(lab, pictures.read_imagenet(lab, side), [Trial("AlexNet", 37.5, net)], note, top5=17.0)


def speech(lab: Lab) -> Outcome:
    split, is_timit = sounds.read_speech(lab)
    width = lab.by_scale(128, 512, 2048)
    net = {"hidden_layer_sizes": (width,) * 6, "learning_rate_init": 0.001, "max_norm": 4.0} | epochs(lab, 20, 200)
    rows = [Trial("no dropout", 23.4, net), Trial("dropout", 21.8, net | DROPOUT)]
    source = "TIMIT" if is_timit else "Spoken digits, standing in for TIMIT"
    note = f"{source}; 6×{width} units; unseen speakers. "
    note += "Ours is the error per frame, the paper's that of decoded phones."
    return _table(lab, split, rows, note)


def text(lab: Lab) -> Outcome:
    split, is_rcv1 = texts.read_articles(lab)
    net = sgd((2000, 1000), 0.05) | epochs(lab, 30, 300)
    rows = [Trial("no dropout", 31.05, net), Trial("dropout", 29.62, net | DROPOUT)]
    return _table(lab, split, rows, "RCV1-v2." if is_rcv1 else "A stand-in: the paper's figures are for RCV1.")
