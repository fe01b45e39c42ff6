"""Speech as windows of log filter banks, from TIMIT, its free sample, or recordings of spoken digits."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.io import wavfile

from thinned.paper.lab import Lab
from thinned.paper.sources import opened
from thinned.paper.trial import Split

_FILTERS, _WINDOW = 40, 21
_FRAME_SECONDS, _HOP_SECONDS = 0.025, 0.010
TIMIT, TIMIT_SAMPLE, DIGITS = "TIMIT", "The free sample of TIMIT", "Spoken digits"


def read_sound(path: Path) -> tuple[int, np.ndarray]:
    """The sample rate and the samples of a wav file, or of NIST's SPHERE format, in which TIMIT comes."""
    content = path.read_bytes()
    if not content.startswith(b"NIST_1A"):
        try:
            rate, samples = wavfile.read(path)
        except Exception as error:  # SciPy's parser raises all sorts
            raise ValueError(f"{path.name} is not a wav file ({error})") from None
        return rate, samples.reshape(len(samples), -1).mean(axis=1)
    size = int(content[8:16])
    fields = dict(re.findall(r"(\w+) -\w+ (\S+)", content[:size].decode("ascii", "replace")))
    is_plain = fields.get("sample_n_bytes") == "2" and fields.get("sample_coding", "pcm") == "pcm"
    if not is_plain or "sample_rate" not in fields:
        raise ValueError(f"{path.name} does not hold plain 16-bit samples")
    dtype = ">i2" if fields.get("sample_byte_format") == "10" else "<i2"
    return int(fields["sample_rate"]), np.frombuffer(content[size:], dtype)


def log_filter_banks(rate: int, samples: np.ndarray) -> np.ndarray:
    """(frames, filters): log energies in triangles spaced evenly in mels."""
    length, hop = round(_FRAME_SECONDS * rate), round(_HOP_SECONDS * rate)
    frames = sliding_window_view(np.pad(samples.astype(float), (0, max(length - len(samples), 0))), length)[::hop]
    size = 2 ** int(np.ceil(np.log2(length)))
    power = np.square(np.abs(np.fft.rfft(frames * np.hamming(length), size)))
    mels = np.log1p(np.fft.rfftfreq(size, 1 / rate) / 700)
    triangles = 1 - np.abs(mels[:, None] / mels[-1] * (_FILTERS + 1) - np.arange(1, _FILTERS + 1))
    return np.log(power @ np.maximum(triangles, 0) + 1e-6)


def _windows(path: Path, every: int) -> tuple[np.ndarray, np.ndarray]:
    """Windows around every nth frame, and the sample at the middle of each."""
    rate, samples = read_sound(path)
    if not 1000 <= rate <= 400_000:
        raise ValueError(f"{path.name} claims {rate:,} samples a second")
    banks = log_filter_banks(rate, samples)
    banks = np.pad((banks - banks.mean(axis=0)) / (banks.std() + 1e-6), [(_WINDOW // 2,) * 2, (0, 0)], mode="edge")
    windows = sliding_window_view(banks.astype(np.float32), _WINDOW, axis=0)[::every]
    seconds = np.arange(len(windows)) * every * _HOP_SECONDS + _FRAME_SECONDS / 2
    return windows.reshape(len(windows), -1), seconds * rate


def _frames(paths: Sequence[Path], every: int, is_timit: bool) -> tuple[np.ndarray, np.ndarray]:
    if not paths:
        raise ValueError("there are no recordings to train or to test on")
    inputs, labels = [], []
    for path in paths:
        windows, middles = _windows(path, every)
        inputs.append(windows)
        if is_timit:  # a line for each phone: its first sample, its end, its name
            phones = path.with_suffix(".PHN" if path.suffix.isupper() else ".phn")
            lines = np.loadtxt(phones, str, comments=None, ndmin=2)
            if lines.shape[1] != 3:
                raise ValueError(f"the phones of {path.name} need three fields in each line")
            labels.append(lines[np.searchsorted(lines[:-1, 1].astype(int), middles, side="right"), 2])
        else:
            labels.append(np.full(len(windows), path.name[0]))
    return np.concatenate(inputs), np.concatenate(labels)


def _sentences(folder: Path, pattern: str) -> list[Path]:
    """Every speaker of TIMIT reads the two SA sentences, so they are left out."""
    return [path for path in sorted(folder.glob(pattern)) if re.fullmatch(r"s[ix]\d+\.wav", path.name.lower())]


def _recordings(folder: Path) -> tuple[str, dict[Path, bool]]:
    """The data set's name, and whether each recording is for testing. No speaker is on both sides."""
    if digits := sorted(folder.glob("recordings/?_*_*.wav")):
        speakers = sorted({path.name.split("_")[1] for path in digits})
        tested = speakers[-max(len(speakers) // 3, 1) :]
        return DIGITS, {path: path.name.split("_")[1] in tested for path in digits}
    if sample := _sentences(folder, "dr?-*/*"):
        tested = sorted({path.parent.name for path in sample})[::5]  # of its 16: two women and two men
        return TIMIT_SAMPLE, {path: path.parent.name in tested for path in sample}
    sides = {path: path.parents[2].name.lower() for path in _sentences(folder, "*/*/*/*")}
    return TIMIT, {path: side == "test" for path, side in sides.items() if side in ("train", "test")}


def read_speech(lab: Lab) -> tuple[Split, str]:
    """Also the data set's name."""
    with opened("speech", lab.data, lab.log) as folder:
        name, is_tested = _recordings(folder)
        every = lab.by_scale(10, 1 if name == TIMIT_SAMPLE else 3, 1)
        parts = ([path for path in is_tested if is_tested[path] == side] for side in (False, True))
        train, test = (_frames(paths, every, name != DIGITS) for paths in parts)
    return lab.sized(Split(*train, *test)), name
