"""Image files are read as a viewer shows them."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from thinned import ConvNet, DropoutClassifier, load
from thinned.data import DataWarning
from thinned.data.files.images import read_images

pytestmark = pytest.mark.usefixtures("in_tmp")

RAMP = np.arange(0, 256, 4, dtype=np.uint8).reshape(8, 8)


def save(name, pixels, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(name, **options)


def read(name, **options):
    """The red channel of each image."""
    return read_images(Path(name), "train", **options).X[:][:, 0]


@pytest.mark.parametrize("name", ["t.png", "t.tif"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_a_16_bit_image_is_scaled_by_the_bits_that_it_uses(name, bits):
    save(name, RAMP.astype(np.uint16) << (bits - 8))
    np.testing.assert_array_equal(read(name)[0], RAMP)


@pytest.mark.parametrize("bits", [8, 12, 16])
def test_16_bit_colour_is_scaled_too(bits):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    colours = np.dstack([RAMP, RAMP.T, RAMP[::-1]])
    rows = b"".join(b"\0" + (row.astype(int) << (bits - 8)).astype(">u2").tobytes() for row in colours)
    chunks = [b"IHDR" + struct.pack(">2I5B", 8, 8, 16, 2, 0, 0, 0), b"IDAT" + zlib.compress(rows), b"IEND"]
    Path("t.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks)))  # Pillow cannot write one
    np.testing.assert_array_equal(read_images(Path("t.png"), "train").X[0], colours.transpose(2, 0, 1))


@pytest.mark.parametrize("most_in_memory", [0, 2**20])
def test_a_dark_image_stays_dark_in_its_data_set_and_for_the_model(monkeypatch, most_in_memory):
    monkeypatch.setattr("thinned.data.files.images._MOST_IN_MEMORY", most_in_memory)
    for name, value in (("bright", 4000), ("dark", 160)):
        save(f"set/{name}/t.png", np.full((8, 8), value, np.uint16))
    assert read("set")[:, 0, 0].tolist() == [250, 10]
    X, y, _ = read_images(Path("set"), "train")
    DropoutClassifier(network=ConvNet((2,), dense=()), max_iter=1).fit(X, y).save("m")
    assert read("set/dark/t.png", bits=load("m").encoder_.image_bits)[0, 0, 0] == 10


def test_an_image_of_8_bits_among_those_of_16_is_not_black():
    save("set/a.png", RAMP.astype(np.uint16))
    save("set/b.png", RAMP.astype(np.uint16) << 8)
    np.testing.assert_array_equal(read("set"), [RAMP, RAMP])


@pytest.mark.parametrize(("ink", "shown"), [(0, 255 - RAMP), (255, RAMP)])
@pytest.mark.parametrize("n_colours", [1, 3])
def test_shapes_on_a_transparent_ground_are_visible(ink, shown, n_colours):
    save("t.png", np.dstack([np.full_like(RAMP, ink)] * n_colours + [RAMP]))
    np.testing.assert_array_equal(read("t.png")[0], shown)


@pytest.mark.parametrize(("name", "dtype"), [("t.gif", np.uint8), ("t.png", np.uint8), ("t.png", np.uint16)])
def test_a_colour_that_is_marked_as_transparent_is_white(name, dtype):
    save(name, RAMP.astype(dtype), transparency=0)
    assert read(name)[0, 0, :2].tolist() == [255, 4]


def test_every_suffix_that_pillow_opens_is_read_and_others_are_reported():
    for suffix in ("jfif", "avif", "JPE", "tga", "pnm"):
        save(f"set/a/t.{suffix}", np.dstack([RAMP] * 3))
    Path("set/a/notes.txt").touch()
    assert len(read("set")) == 5
    Path("set/a/t.svg").touch()
    with pytest.warns(DataWarning, match=r"skipped 1 .* such as a.t\.svg"):
        assert len(read("set")) == 5


def test_a_folder_of_nothing_but_unreadable_images_is_refused_by_name():
    Path("t.svg").touch()
    with pytest.raises(ValueError, match=r"cannot open images such as t\.svg"):
        read(".")


def exif(*entries):
    """Each entry is a tag, a type, a count and four bytes."""
    table = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(entries)) + table + bytes(4)


@pytest.mark.parametrize(
    ("tags", "turns"),
    [
        (exif((274, 3, 1, b"\6"), (282, 2, 4, b"abc")), 1),  # a resolution that is text
        (exif((274, 3, 1, b"\6"), (306, 2, 99, b"\xff\xff")), 1),  # a date beyond the end
        (b"Exif\0\0nonsense", 0),
    ],
    ids=["wrong type", "wrong offset", "no table"],
)
@pytest.mark.parametrize("name", ["t.jpg", "t.png"])
def test_a_photo_with_malformed_tags_is_read(name, tags, turns):
    save(name, np.rot90(RAMP, turns), exif=tags, quality=100)
    np.testing.assert_allclose(read(name)[0], RAMP.astype(int), atol=2)


@pytest.mark.parametrize("name", ["t.png", "t.qoi", "t.avif"])
def test_a_broken_file_is_named(name):
    save(name, np.dstack([RAMP] * 3))
    Path(name).write_bytes(Path(name).read_bytes()[:-40])
    with pytest.raises(ValueError, match=f"cannot read the image {name}"):
        read(name)
