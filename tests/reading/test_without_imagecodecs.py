"""A plain install has no imagecodecs. Here that package writes the files and is the reference."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from tifffile import _imagecodecs

from faintspot.io.flir import _decode_jpeg_ls
from faintspot.io.tiff_codecs import decode_page

VALUES = np.random.default_rng(0).integers(0, 4096, (37, 50, 3))
LAYOUTS = {"strip": {}, "strips": {"rowsperstrip": 8}, "tiles": {"tile": (16, 32)}}
ENCODINGS = [
    ("u1", {"compression": "lzw"}),
    ("u2", {"compression": "lzw", "predictor": True}),
    ("i2", {"compression": "lzw", "predictor": True, "byteorder": ">"}),
    ("u4", {"compression": "packbits", "byteorder": ">"}),
    ("f4", {"compression": "lzw"}),
    ("f4", {"compression": "zlib", "predictor": True}),
    ("f8", {"compression": "zstd", "predictor": True, "byteorder": ">"}),
    ("u2", {"compression": "zstd", "predictor": True}),
    ("u2", {"compression": "lzma"}),
    ("u2", {"bitspersample": 12}),
    ("u2", {"bitspersample": 14}),
    ("u1", {"compression": "jpeg"}),
]


def assert_decoded_as_by_imagecodecs(file, monkeypatch):
    file.seek(0)
    expected = tifffile.imread(file, key=0)
    with monkeypatch.context() as patch:
        patch.setattr(tifffile.tifffile, "imagecodecs", _imagecodecs)
        patch.setattr(tifffile.tifffile, "TIFF", type(tifffile.TIFF)())
        file.seek(0)
        pixels = decode_page(tifffile.TiffFile(file).pages.first, "a.tif")
    np.testing.assert_array_equal(pixels, expected, strict=True)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("dtype", "options"), ENCODINGS, ids=str)
def test_compressed_tiff_gives_its_stored_samples(monkeypatch, dtype, options, layout):
    values = VALUES.astype(dtype)
    images = [(values[..., 0], {}), (values, {"photometric": "rgb"})]
    if options.get("compression") != "jpeg":
        images.append((np.moveaxis(values, 2, 0), {"photometric": "rgb", "planarconfig": 2}))
    for pixels, colour in images:
        tifffile.imwrite(file := io.BytesIO(), pixels, **options, **colour, **LAYOUTS[layout])
        assert_decoded_as_by_imagecodecs(file, monkeypatch)


@pytest.mark.parametrize("compression", ["group4", "tiff_lzw", "packbits"])
def test_bilevel_tiff_gives_its_stored_samples(monkeypatch, compression):
    Image.fromarray(VALUES[..., 0] > 4000).save(
        file := io.BytesIO(), "TIFF", compression=compression
    )
    assert_decoded_as_by_imagecodecs(file, monkeypatch)


@pytest.mark.parametrize("max_error", [0, 3])
def test_jpeg_ls_gives_the_counts_of_the_reference_decoder(max_error):
    data = imagecodecs.jpegls_encode(VALUES[..., 0].astype("u2") * 16, level=max_error)
    np.testing.assert_array_equal(_decode_jpeg_ls(data), imagecodecs.jpegls_decode(data))
