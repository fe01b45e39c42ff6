"""Small made-up data sets, in the layouts in which the real ones are distributed."""

import gzip

import numpy as np
from PIL import Image
from scipy.io import savemat, wavfile


def pictures(n_rows, shape, n_classes=10):
    """Noise, with a bright row for each class."""
    labels = np.arange(n_rows) % n_classes
    images = np.random.default_rng(n_rows).integers(-200, 60, (n_rows, *shape)).clip(0).astype(np.uint8)
    images[np.arange(n_rows), ..., 2 * labels, :] = 255
    return images, labels.astype(np.uint8)


def write_mnist(folder):
    folder.mkdir(parents=True)
    for part, n_rows in (("train", 300), ("t10k", 50)):
        for name, array in zip(("images-idx3", "labels-idx1"), pictures(n_rows, (28, 28)), strict=True):
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            (folder / f"{part}-{name}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes(), mtime=0))


def write_cifar(folder, n_labels=1):
    folder.mkdir(parents=True)
    for name, n_rows in zip(
        ["data_batch_1", "test_batch"] if n_labels == 1 else ["train", "test"], (100, 20), strict=True
    ):
        images, labels = pictures(n_rows, (3, 32, 32))
        np.column_stack([*[labels // 5] * (n_labels - 1), labels, images.reshape(n_rows, -1)]).tofile(
            folder / f"{name}.bin"
        )


def write_svhn(folder):
    folder.mkdir(parents=True)
    for part, n_rows in (("train", 100), ("test", 20)):
        images, labels = pictures(n_rows, (3, 32, 32))
        savemat(
            folder / f"{part}_32x32.mat",
            {"X": images.transpose(2, 3, 1, 0), "y": np.where(labels, labels, 10)[:, None]},
        )


def write_class_folders(folder):
    """Of mixed sizes and formats. A class is a shade of grey, so greyscale files belong to it too."""
    for part, count in (("train", 8), ("val", 2)):
        for label in range(6):
            (folder / part / f"class{label}").mkdir(parents=True)
            for i in range(count):
                image = Image.new("L", (20 + 3 * i, 30 - i), 45 * label + i).convert(["RGB", "L", "CMYK", "P"][i % 4])
                image.save(folder / part / f"class{label}" / f"{i}.{'png' if i % 2 else 'JPEG'}")


def tone(pitch, rate):
    return (8000 * np.sin(2 * np.pi * pitch * np.arange(rate // 2) / rate) * np.hanning(rate // 2)).astype("<i2")


def write_spoken_digits(folder):
    (folder / "recordings").mkdir(parents=True)
    for digit in range(3):
        for speaker in "abc":
            wavfile.write(folder / "recordings" / f"{digit}_{speaker}_0.wav", 8000, tone(500 + 900 * digit, 8000))


def write_timit(folder):
    header = "NIST_1A\n   1024\nchannel_count -i 1\nsample_rate -i 16000\n"
    header += "sample_n_bytes -i 2\nsample_byte_format -s2 01\nend_head\n"
    for speaker in ("TRAIN/DR1/FAAA0", "TRAIN/DR2/MBBB0", "TEST/DR1/MCCC0"):
        (folder / speaker).mkdir(parents=True)
        for sentence in ("SA1", "SI100", "SX20"):
            samples = np.concatenate([tone(300, 16_000), tone(3000, 16_000)])
            (folder / speaker / f"{sentence}.WAV").write_bytes(header.ljust(1024).encode() + samples.tobytes())
            (folder / speaker / f"{sentence}.PHN").write_text("0 8000 h#\n8000 16000 sh\n")


def write_timit_sample(folder):
    for speaker in ("dr1-faaa0", "dr1-mbbb0", "dr2-fccc0"):
        (folder / speaker).mkdir(parents=True)
        for sentence in ("sa1", "si100", "sx20"):
            samples = np.concatenate([tone(300, 16_000), tone(3000, 16_000)])
            wavfile.write(folder / speaker / f"{sentence}.wav", 16_000, samples)
            (folder / speaker / f"{sentence}.phn").write_text("0 8000 h#\n8000 16000 sh\n")


def write_newsgroups(folder):
    for part, count in (("train", 5), ("test", 2)):
        for group, words in (("rec.autos", "brakes wheel"), ("sci.space", "orbit rocket")):
            (folder / f"20news-bydate-{part}" / group).mkdir(parents=True)
            for i in range(count):
                (folder / f"20news-bydate-{part}" / group / str(i)).write_text(f"Subject: café\n\n{words}", "latin-1")


def write_tiny_imagenet(folder):
    """A class is a shade of grey. The images in `test` have no labels."""
    lines = []
    for i in range(6):
        name = f"n0{i % 3}"
        for path in (f"train/{name}/images/{name}_{i}", f"val/images/val_{i}", f"test/images/test_{i}"):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (16, 16), (100 * (i % 3),) * 3).save(folder / f"{path}.JPEG")
        (folder / "train" / name / f"{name}_boxes.txt").write_text("")
        lines.append(f"val_{i}.JPEG\t{name}\t0\t0\t15\t15\n")
    (folder / "val" / "val_annotations.txt").write_text("".join(reversed(lines)))


def write_rcv1(folder):
    folder.mkdir(parents=True)
    topics = [("C15", "profit share"), ("GSPO", "match goal"), ("M14", "oil crop")]
    articles = "".join(f".I {i}\n.W\n{topics[i % 3][1]} filler\nword{i % 7}\n\n" for i in range(90))
    (folder / "lyrl2004_tokens_train.dat.gz").write_bytes(gzip.compress(articles.encode()))
    lines = [f"{topic} {i} 1\n" for i in range(90) for topic in (topics[i % 3][0], "GCAT", "C151", *["E21"] * (i < 10))]
    (folder / "rcv1-v2.topics.qrels").write_text("".join(lines))
