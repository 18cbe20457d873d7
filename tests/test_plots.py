import subprocess
import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from derain_core.evaluation.sheet import ContactSheet
from derain_core.video import plots


def attention(frames, shift=0):
    """Four patches a frame. With the bias, all attention is on the middle frame's last."""
    cells = np.tile(np.array([(4, 4), (12, 4), (4, 12), (12, 12)], float), (5, 1, 1))
    cells[0] += shift
    biased = np.zeros((5, 4))
    biased[2, 3] = 1
    weights = {"biased": biased, "unbiased": np.full((5, 4), 0.05), "biased_entropy": 0, "unbiased_entropy": 4.32}
    return SimpleNamespace(frames=frames, cells=cells, cell_size=8, **weights)


def test_angle_and_velocity_share_a_time_axis_and_mark_the_frame():
    top, bottom = plots.motion_figure([0, 0.5, 1], [0, 2, -1], [0, 2, 3], marked_s=0.5).axes
    assert top.get_shared_x_axes().joined(top, bottom)
    assert (top.get_ylabel(), bottom.get_ylabel(), bottom.get_xlabel()) == ("degrees", "degrees / frame", "Time (s)")
    for axes, values in ((top, [0, 2, -1]), (bottom, [0, 2, 3])):
        marker, curve = axes.lines
        assert (list(marker.get_xdata()), list(curve.get_ydata())) == ([0.5, 0.5], values)


def test_a_still_camera_looks_still():
    top, bottom = plots.motion_figure([0, 1, 2], [0, 1e-3, -1e-3], [0, 1e-3, 2e-3]).axes
    assert (top.get_ylim(), bottom.get_ylim()) == ((-0.5, 0.5), (0, 0.2))


@pytest.mark.parametrize("largest", [0.01, 0.7, 3, 11, 47, 400])
def test_a_value_can_be_read_and_the_roll_is_named_the_pictures(largest):
    top, bottom = plots.motion_figure([0, 1], [0, largest], [0, largest]).axes
    assert "Roll of the picture" in top.get_title("left")
    for axes in (top, bottom):
        low, high = axes.get_ylim()
        assert sum(low <= tick <= high for tick in axes.get_yticks()) >= 4


def test_energies_are_plotted_by_step():
    rain, content = plots.energy_figure([0.9, 0.4], [0.1, 0.2]).axes
    assert rain.lines[0].get_xydata().tolist() == [[1, 0.9], [2, 0.4]]
    assert content.lines[0].get_xydata().tolist() == [[1, 0.1], [2, 0.2]]


def test_a_dry_clip_says_that_it_has_no_direction():
    assert "No streaks" in plots.direction_figure([0, 1], [np.nan, np.nan]).axes[0].texts[0].get_text()
    assert not plots.direction_figure([0, 1], [np.nan, 12]).axes[0].texts


def test_attention_lies_on_its_patch_on_one_scale_for_both_rows():
    frames = dict.fromkeys(range(3, 8), np.zeros((16, 16, 3), np.uint16))
    figure = plots.attention_figure(attention([3, 4, 5, 6, 7]), frames, 12, 12)
    biased, unbiased = figure.axes[2], figure.axes[7]
    assert (biased.get_title(), unbiased.get_title()) == ("Frame 5: 100%", "Frame 5: 20%")
    assert "4.32 bits" in figure.axes[5].get_ylabel()
    heat = biased.collections[0]
    assert heat.get_paths()[heat.get_array().argmax()].get_extents().bounds == (8, 8, 8, 8)
    assert heat.get_clim() == unbiased.collections[0].get_clim() == (0, 100)


def test_attention_bears_with_a_missing_frame_and_a_window_out_of_view():
    frames = dict.fromkeys(range(2), np.zeros((16, 16, 3), np.uint8))
    figure = plots.attention_figure(attention([1, None, 0, None, 1], shift=-500), frames, 0, 0)
    assert [len(axes.images) for axes in figure.axes[:5]] == [0, 0, 1, 0, 1]
    assert figure.axes[1].get_title() == "No frame"


@pytest.mark.parametrize(("dtype", "level"), [(np.uint8, 1), (np.uint16, 257)])
def test_removed_rain_is_the_change_brightened(dtype, level):
    rainy, restored = np.array([[[50, 10, 255]]], dtype) * level, np.array([[[40, 10, 0]]], dtype) * level
    assert plots.removed_rain(rainy, restored).tolist() == [[[10 * plots.RAIN_GAIN, 0, 255]]]


def test_the_contact_sheet_shows_the_same_difference(tmp_path):
    rainy, restored, sheet = np.full((36, 48, 3), 50, np.uint8), np.full((36, 48, 3), 40, np.uint8), ContactSheet()
    sheet.add("flat", SimpleNamespace(rainy=rainy, clean=None), restored)
    sheet.save(tmp_path / "sheet.png")
    with Image.open(tmp_path / "sheet.png") as image:
        assert image.getpixel((image.width * 5 // 8, image.height // 2)) == (10 * plots.RAIN_GAIN,) * 3


def test_svg_takes_the_pages_colours():
    svg = plots.to_svg(plots.energy_figure([0.5], [0.1]))
    assert ElementTree.fromstring(svg).get("fill") == "currentColor"
    assert "#000000" not in svg
    assert "#ffffff" not in svg


def test_the_way_to_the_first_page_imports_neither_pyplot_nor_torch():
    code = "import sys; sys.modules.update(dict.fromkeys(['torch', 'matplotlib.pyplot'])); import derain_core.ui"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
