import numpy as np
import pytest

from faintspot import FileError, read_frame
from faintspot.io.inputs import find_inputs
from reading.scenes import make_scene, save_file

CELSIUS = (make_scene(shape=(12, 20), position=(5, 5)) / 8 - 12).round(2)


def format_matrix(delimiter=",", point=".", get_label=lambda row: "", end="", cell="{}"):
    cells = [[cell.format(f"{value:.2f}".replace(".", point)) for value in row] for row in CELSIUS]
    return "".join(f"{get_label(n)}{delimiter.join(row)}{end}\n" for n, row in enumerate(cells))


NUMBERS = [str(n) for n in range(20)]
EXPORTS = {
    "plain": format_matrix(),
    "comma and space": format_matrix(", "),
    "decimal commas": format_matrix(";", ","),
    "tabs": format_matrix("\t", ","),
    "spaces": format_matrix("  ", ",", lambda row: " "),
    "quoted decimal commas": format_matrix(",", ",", cell='"{}"'),
    "trailing delimiter": format_matrix(";", ",", end=";"),
    "Windows": "\ufeff" + format_matrix().replace("\n", "\r\n") + "\r\n",
    "titles": "Camera: T540, lens 24\nEmissivity;0,95\n640;480\n\n" + format_matrix(";", ","),
    "padded titles": f"IR_7{',' * 19}\nEmissivity,0.95{',' * 18}\n{',' * 19}\n" + format_matrix(),
    "Latin-1 title": "Temp. [°C]\n".encode("latin-1") + format_matrix().encode(),
    "footer": format_matrix() + "\nMax,19.5\n",
    "units": format_matrix(";", ",", cell="{} °C"),
    "frame label": "File:,a.jpg\n\n"
    + format_matrix(get_label=lambda row: "," if row else "Frame 1,"),
    "numbered": "," + ",".join(NUMBERS) + "\n" + format_matrix(get_label=lambda row: f"{row},"),
    "numbered, with a corner": "y/x,"
    + ",".join(NUMBERS)
    + "\n"
    + format_matrix(get_label=lambda r: f"{r},"),
    "numbered columns": ",".join(NUMBERS) + "\n" + format_matrix(),
    "named columns": ",".join(f"col {n}" for n in NUMBERS) + "\n" + format_matrix(),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_each_export_gives_the_temperatures(export, tmp_path):
    path = save_file(tmp_path / "a.CSV", EXPORTS[export])
    np.testing.assert_array_equal(read_frame(path).pixels, CELSIUS)
    assert [item.path for item in find_inputs([tmp_path])] == [path]


@pytest.mark.parametrize("marker", ["", "NaN"])
@pytest.mark.parametrize(
    "missing", [np.s_[3, 4], np.s_[0, :12], np.s_[:, 0], np.s_[5], np.s_[-1, 2:]]
)
def test_missing_values_become_nan_at_their_positions(marker, missing, tmp_path):
    expected = CELSIUS.copy()
    expected[missing] = np.nan
    content = "".join(",".join(map(str, row)) + "\n" for row in expected).replace("nan", marker)
    pixels = read_frame(save_file(tmp_path / "a.csv", content)).pixels
    # A first column that is blank throughout is where exports put their row labels.
    blank_column = not marker and np.isnan(expected[:, 0]).all()
    np.testing.assert_array_equal(pixels, expected[:, 1:] if blank_column else expected)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (format_matrix()[:-60], "line 12 has"),
        (format_matrix()[: format_matrix().rindex("\n", 0, -1) + 4], "line 12 has"),
        (format_matrix().replace(f"{CELSIUS[11, 19]:.2f}\n", "hot\n"), "'hot' is not a number"),
        (f"Frame 1\n{format_matrix()}Frame 2\n{format_matrix()}", "line 14"),
        (f"{format_matrix()}\n{format_matrix()}", "line 14 begins a second frame"),
        (format_matrix(get_label=lambda row: "," if row % 6 else "Frame,"), "line 7"),
        (format_matrix().encode("utf-16"), "UTF-8"),
        ("frame,x,y\n0,1,2\n1,2,3\n", "is a table"),
        ("Dear reader,\nhello\n", "not an image"),
    ],
)
def test_incomplete_or_multiple_matrices_are_rejected(content, cause, tmp_path):
    with pytest.raises(FileError, match=cause):
        read_frame(save_file(tmp_path / "a.csv", content))
