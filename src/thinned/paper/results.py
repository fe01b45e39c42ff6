"""The paper's tables of test errors, each as a declaration of its rows."""

from collections.abc import Sequence

from thinned import ConvNet
from thinned._support.types import SettingValues
from thinned.paper import pictures, sounds, texts
from thinned.paper.lab import Lab
from thinned.paper.outcome import Outcome
from thinned.paper.recipes import DROPOUT, MAX_NORM, adam, epochs, named, sgd, widths
from thinned.paper.table import Row, table
from thinned.paper.trial import Split, Trial


def mnist(lab: Lab) -> Outcome:
    narrow, deep = widths(lab, 800, 800), widths(lab, 1024, 1024, 1024)
    logistic: SettingValues = {"activation": "logistic"}  # with Adam, since such units barely move under SGD
    rows = [
        Row(f"plain, {named(narrow)} logistic", 1.60, adam(narrow, 0.004) | logistic | epochs(lab, 30)),
        Row(f"dropout, {named(deep)} logistic", 1.35, adam(deep, 0.002) | logistic | DROPOUT | epochs(lab, 80)),
        Row(f"dropout, {named(deep)} ReLU", 1.25, sgd(deep, 0.05) | DROPOUT | epochs(lab, 60)),
    ]
    bounded: SettingValues = {"max_norm": 1.0, "batch_size": 256}
    for depth, width, paper, n_epochs in (
        (3, 1024, 1.06, 100),
        (3, 2048, 1.04, 70),
        (2, 4096, 1.01, 60),
        (2, 8192, 0.95, 50),
    ):
        sizes = widths(lab, width) * depth
        net = sgd(sizes, 0.08) | DROPOUT | bounded | epochs(lab, n_epochs)
        rows.append(Row(f"+ max-norm, {named(sizes)}", paper, net))
    return table(lab, pictures.read_mnist(lab), rows, "")


def regularizers(lab: Lab) -> Outcome:
    sizes = widths(lab, 1024, 1024, 2048)
    net = sgd(sizes, 0.05) | epochs(lab, 50)
    thinned = sgd(sizes) | DROPOUT
    l2 = {"l2": 2e-5}
    rows = [
        Row("L2", 1.62, net | l2),
        Row("L2 + L1", 1.60, net | l2 | {"l1": 1e-6}),
        Row("max-norm", 1.35, net | MAX_NORM),
        Row("dropout + L2", 1.25, thinned | l2 | epochs(lab, 80)),
        Row("dropout + max-norm", 1.05, thinned | MAX_NORM | epochs(lab, 200)),
    ]
    return table(lab, pictures.read_mnist(lab), rows, f"{named(sizes)} ReLUs.")


def noise(lab: Lab) -> Outcome:
    sizes = widths(lab, 1024, 1024)
    net = sgd(sizes) | DROPOUT | MAX_NORM | epochs(lab, 150)
    rows = [Row("Bernoulli", 1.08, net), Row("Gaussian", 0.95, net | {"noise": "gaussian"})]
    return table(lab, pictures.read_mnist(lab), rows, f"{named(sizes)} ReLUs with max-norm.")


def pretraining(lab: Lab) -> Outcome:
    split, sizes = pictures.read_mnist(lab), widths(lab, 1024, 1024)
    denoising = adam(sizes) | {"input_dropout": 0.5, "dropout": 0.2} | epochs(lab, 10, 200)
    start = Trial("autoencoder", denoising, split, is_autoencoder=True)
    thinned = sgd(sizes, 0.05) | DROPOUT | epochs(lab, 50)
    rows = [
        Row("pretrained, plain fine-tuning", 1.18, sgd(sizes, 0.03) | epochs(lab, 20), 3, start),
        Row("pretrained, dropout fine-tuning", 0.92, thinned, 3, start),
        Row("random start, dropout", None, thinned),
    ]
    note = f"{named(sizes)} ReLUs from a denoising autoencoder ({denoising['max_iter']} epochs a stage)."
    return table(lab, split, rows, note, "The paper started from a deep belief net.")


def _convolutional(lab: Lab, split: Split, papers: Sequence[float], n_epochs: int, preprocess: str | None) -> Outcome:
    channels, width = lab.by_scale(((8, 16, 32), 64), ((32, 48, 96), 1024), ((96, 128, 256), 2048))
    net: SettingValues = {
        "network": ConvNet(channels, kernel=5, pooling=3, dense=(width, width)),
        "preprocess": preprocess,
    }
    # In short runs, Adam gets the nets with dropout much further than the paper's SGD does.
    adaptive: SettingValues = {"learning_rate_init": 0.0015}
    momentum: SettingValues = {"solver": "sgd", "learning_rate_init": 0.03, "momentum": 0.95}
    net |= (
        lab.by_scale(adaptive, adaptive, momentum)
        | {"schedule": "linear", "max_norm": 4.0}
        | epochs(lab, n_epochs, 500)
    )
    variants: dict[str, SettingValues] = {
        "no dropout": {},
        "in dense layers": {"dropout": (0, 0, 0.5, 0.5, 0.5)},
        "in all layers": {"input_dropout": 0.1, "dropout": (0.25, 0.25, 0.5, 0.5, 0.5)},
    }
    rows = [Row(label, paper, net | rates) for (label, rates), paper in zip(variants.items(), papers, strict=True)]
    return table(lab, split, rows, f"Convolutions of {channels} channels, then 2×{width} units.", has_twin=True)


def cifar10(lab: Lab) -> Outcome:
    return _convolutional(lab, pictures.read_cifar(lab, "cifar10"), (14.98, 14.32, 12.61), 30, None)


def cifar100(lab: Lab) -> Outcome:
    return _convolutional(lab, pictures.read_cifar(lab, "cifar100"), (43.48, 41.26, 37.20), 30, None)


def svhn(lab: Lab) -> Outcome:
    return _convolutional(lab, pictures.read_svhn(lab), (3.95, 3.02, 2.55), 20, "auto")


def imagenet(lab: Lab) -> Outcome:
    side, shrink = lab.by_scale((64, 8), (112, 2), (224, 1))
    split, is_tiny = pictures.read_imagenet(lab, side)
    channels, dense = ([size // shrink for size in sizes] for sizes in ((96, 256, 384, 384, 256), (4096, 4096)))
    kernel, stride = (5, 2) if is_tiny else (11, 4)
    alexnet = ConvNet(channels, (kernel, 5, 3, 3, 3), stride=(stride, 1, 1, 1, 1), pooling=(3, 3, 1, 1, 3), dense=dense)
    net: SettingValues = {"network": alexnet, "preprocess": "auto", "l2": 2.5e-4, "schedule": "linear"}
    net |= {"solver": "sgd", "learning_rate_init": 0.01} | epochs(lab, 10, 90)
    rows = [
        Row("no dropout", None, net),
        Row("in dense layers", None if is_tiny else 37.5, net | {"dropout": (0, 0, 0, 0, 0, 0.5, 0.5)}),
    ]
    note = f"AlexNet at 1/{shrink} width on {'Tiny ImageNet' if is_tiny else f'centre crops of {side} pixels'}, "
    note += "without its augmentation and response normalisation."
    comparison = "On ImageNet, the paper has 37.5 and 17.0 for the top five, with dropout."
    return table(lab, split, rows, note, comparison, has_twin=True, has_top5=True)


def speech(lab: Lab) -> Outcome:
    split, source = sounds.read_speech(lab)
    sizes = lab.by_scale((128,) * 3, (1024,) * 3, (2048,) * 6)
    plain, thinned = adam(sizes), adam(sizes, 5e-4) | DROPOUT
    decay = min(30_000 / len(split.y), 1)  # it was chosen for about that many frames, and more of them need less
    rows = [
        Row("no dropout", 23.4, plain | {"weight_decay": 0.5 * decay} | epochs(lab, 15, 30), seeds=3),
        Row("no dropout, strong decay", None, plain | {"weight_decay": 4.0 * decay} | epochs(lab, 15, 30), seeds=3),
        Row("dropout", 21.8, thinned | {"weight_decay": 0.7 * decay} | epochs(lab, 50, 200), seeds=3),
    ]
    note = f"{source}, by frame, on unseen speakers; {named(sizes)} ReLUs with decay."
    return table(
        lab, split, rows, note, "The paper's figures are for the decoded phones of all of TIMIT.", has_twin=True
    )


def text(lab: Lab) -> Outcome:
    (split, source), sizes = texts.read_articles(lab), widths(lab, 2000, 1000)
    net = adam(sizes, 3e-4)
    rates = DROPOUT if source == texts.RCV1 else DROPOUT | {"input_dropout": 0.6}  # fewer articles need more noise
    rows = [
        Row("no dropout", 31.05, net | epochs(lab, 20, 20), seeds=3),
        Row("no dropout, short run", None, net | epochs(lab, 5, 5), seeds=3),
        Row("dropout", 29.62, net | rates | epochs(lab, 30, 300), seeds=3),
    ]
    comparison = "" if source == texts.RCV1 else "The paper's figures are for RCV1."
    return table(lab, split, rows, f"{source}; {named(sizes)} ReLUs.", comparison, has_twin=True)
