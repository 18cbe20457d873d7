"""The photo tab, in Chromium, on the shipped networks."""

import re
import shlex
from zipfile import ZipFile

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from scenery import psnr, rainy_photo, scene, with_rain
from web import browser, load, running, save, server, visiting  # noqa: F401

from derain_core.cli import main
from derain_core.media.photo import Photo
from derain_core.media.photo_reader import read_photo
from derain_core.media.photo_writer import write_photo

RAINY, CLEAN = rainy_photo()


@pytest.fixture
def tab(browser, server):  # noqa: F811
    with visiting(browser, server, "Photo") as tab:
        yield tab


def command(tab):
    return tab.panel.locator("#command textarea")


def choose_fast(tab):
    tab.panel.get_by_label("Fast", exact=True).check()
    expect(tab.slider("λ1")).to_be_disabled()


def test_upload_move_a_slider_and_download(tab, tmp_path, monkeypatch):
    tab.upload(save(RAINY, tmp_path / "-it's wet.png"))
    tab.says("-it's wet.png: done")
    expect(tab.panel.locator("#energies svg")).to_be_visible()
    expect(tab.panel.locator("#removed-rain img")).to_be_visible()
    first = tab.download("Download PNG", tmp_path / "first")
    assert first.name == "-it's wet_derained.png"
    assert psnr(load(first), CLEAN) > psnr(RAINY, CLEAN) + 3

    tab.slider("λ1").click(position={"x": 1, "y": 2})
    expect(command(tab)).to_have_value(re.compile("--lambda1 0 "))
    second = load(tab.download("Download PNG", tmp_path / "second"))
    assert not np.array_equal(second, load(first))

    monkeypatch.chdir(tmp_path)
    assert main(shlex.split(command(tab).input_value())[1:]) == 0
    assert psnr(load(tmp_path / first.name), second) > 55  # the number of threads changes a few roundings


def test_stop_stops_and_the_latest_request_wins(tab, server):  # noqa: F811
    tab.enter("N", 50)
    tab.button("Cat").click()
    tab.says(re.compile(r"step \d+ of 50 · about .* left"))
    tab.button("Stop").click()
    tab.says("Stopped.")
    expect(tab.button("Download PNG")).to_be_disabled()

    tab.button("Run again").click()
    tab.says("of 50")
    tab.enter("N", 49)
    tab.enter("N", 1)
    tab.says("cat.jpg: done")
    expect(command(tab)).to_have_value(re.compile("--steps 1 "))
    assert len(server.files("cat_derained.png")) == 1
    assert server.files("50.png") == []  # no long run got near its end

    tab.button("λ2").click()
    tab.says("Swept λ2")
    expect(tab.panel.locator("#sweep img")).to_have_count(8)
    expect(tab.panel.locator("#sweep")).to_contain_text("λ2 = 2.16")

    tab.button("Reset").click()
    expect(tab.field("N")).not_to_have_value("1")
    expect(command(tab)).not_to_have_value(re.compile("--steps 1 "))


def test_a_large_photo_is_tuned_on_a_region_and_downloaded_whole(tab, tmp_path):
    large = np.tile(with_rain(scene()), (4, 4, 1))
    choose_fast(tab)
    tab.upload(save(large, tmp_path / "large.png"))
    tab.says("the region is done")
    before = tab.panel.locator("#comparison img").first
    middle = before.get_attribute("src")
    tab.panel.locator("#overview img").click(position={"x": 20, "y": 20})
    expect(before).not_to_have_attribute("src", middle)
    (tmp_path / "region.png").write_bytes(tab.page.request.get(before.get_attribute("src")).body())
    assert np.array_equal(load(tmp_path / "region.png"), large[:600, :800])

    expect(tab.button("Download PNG")).to_be_disabled()
    tab.button("Derain the whole photo").click()
    assert load(tab.download("Download PNG", tmp_path)).shape == large.shape


def test_several_photos_go_on_past_a_bad_one_and_come_back_whole(tab, tmp_path):
    (bad := tmp_path / "bad.jpg").write_text("no photo")
    alpha = np.full(RAINY.shape[:2], 40000, np.uint16)
    write_photo(Photo(RAINY * np.uint16(257), alpha), tmp_path / "a.tif")
    Image.fromarray(RAINY).save(tmp_path / "a.heic")
    choose_fast(tab)
    tab.upload(bad, tmp_path / "a.tif", tmp_path / "a.heic")
    tab.says("a.tif: done")
    tab.panel.get_by_label("Photo to tune on").click()
    tab.page.get_by_role("option", name="a.heic").click()
    tab.says("a.heic: done")

    tab.button("Derain all 3 photos").click()
    tab.says(re.compile(r"2 of 3 photos done.*\s+bad.jpg: is not a readable"))
    with ZipFile(tab.download("Download ZIP", tmp_path)) as archive:
        assert archive.namelist() == ["a_derained.tif.png", "a_derained.heic.png"]
        deep = read_photo(archive.extract("a_derained.tif.png", tmp_path))
    assert deep.pixels.dtype == np.uint16
    assert np.array_equal(deep.alpha, alpha)


def test_a_bad_file_is_named_as_text_and_the_tab_goes_on(tab, tmp_path):
    (bad := tmp_path / "a &amp; b.png").write_text("no photo")
    choose_fast(tab)
    tab.upload(bad)
    expect(tab.status).to_have_text(re.compile(r"^a &amp; b.png: is not a readable JPEG"))
    tab.upload(save(RAINY[:1, :1], tmp_path / "dot.png"))
    tab.says("dot.png: done")


def test_offline_the_fast_result_stays_in_view_on_a_phone(browser, tmp_path):  # noqa: F811
    phone = {"viewport": {"width": 375, "height": 700}, "color_scheme": "dark"}
    with (
        running(HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path)) as offline,
        visiting(browser, offline, "Photo", **phone) as tab,
    ):
        tab.button("Cat").click()
        tab.says(re.compile("Could not download CLIP.*fast preset"))
        expect(tab.panel.locator("#comparison img").last).to_be_visible()
        choose_fast(tab)
        assert tab.download("Download PNG", tmp_path).name == "cat_derained.png"
        assert tab.page.evaluate("document.documentElement.scrollWidth") <= 375
        last_example = tab.button("Rocket").bounding_box()
        assert last_example["x"] + last_example["width"] <= 375
