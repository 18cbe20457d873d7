"""The photo tab, in Chromium, on the shipped networks."""

import re
import shlex
from zipfile import ZipFile

import numpy as np
import pytest
from media_files import cut_short, picture
from photo_files import ultra_hdr
from playwright.sync_api import expect
from scenery import psnr, rainy_photo, scene, with_rain
from web import HELD_APP, browser, load, running, save, server, visiting, wait_until  # noqa: F401

from derain_core import PhotoSettings
from derain_core.cli import main
from derain_core.media.photo import Photo
from derain_core.media.photo_reader import read_photo
from derain_core.media.photo_writer import write_photo
from derain_core.ui.photo.controls import SLIDERS

RAINY, CLEAN = rainy_photo()
SMALL = RAINY[:64, :96]


@pytest.fixture
def tab(browser, server):  # noqa: F811
    with visiting(browser, server, "Photo") as tab:
        yield tab


def command(tab):
    return tab.panel.locator("#command textarea")


def after(tab):
    return tab.panel.locator("#comparison img").last


def open_small(tab, folder):
    tab.upload(save(SMALL, folder / "small.png"))
    tab.says("small.png: done")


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


def test_download_gives_what_was_just_typed(tab, tmp_path):
    tab.upload(save(RAINY, tmp_path / "wet.png"))
    tab.says("wet.png: done")
    earlier = tab.fetch(after(tab))
    tab.field("λ1").fill("0")
    file = load(tab.download("Download PNG", tmp_path))
    tab.shows(re.compile("λ1 = 0,.*These settings remove nothing"))
    assert np.array_equal(file, tab.fetch(after(tab)))
    assert not np.array_equal(file, earlier)


def test_a_stopped_picture_is_called_unfinished_and_the_latest_request_wins(tab, server, tmp_path):  # noqa: F811
    tab.enter("N", 50)
    with server.holding(2):
        tab.upload(save(SMALL, tmp_path / "held.png"))
        tab.says(re.compile(r"step 2 of 50 · about .* left"))
        tab.button("Stop").click()
        tab.says("Stopped.")
    tab.shows("Unfinished: step 2 of 50")
    expect(command(tab)).to_have_value("")
    expect(tab.button("Download PNG")).to_be_disabled()

    with server.holding(3):
        tab.button("Run again").click()
        tab.says("step 3 of 50")
        tab.enter("N", 49)
        tab.enter("N", 1)
        tab.shows("Earlier settings")
    tab.says("held.png: done")
    expect(command(tab)).to_have_value(re.compile("--steps 1 "))
    assert len(server.files("held_derained.png")) == 1
    assert server.files("50.npy") == []  # no long run got near its end

    tab.button("Reset").click()
    expect(tab.field("N")).to_have_value(str(PhotoSettings().steps))
    expect(command(tab)).to_have_value(re.compile(f"--steps {PhotoSettings().steps} "))


def test_a_sweep_lets_the_run_finish_and_a_click_applies_a_value(tab, server, tmp_path):  # noqa: F811
    tab.enter("N", 2)
    with server.holding():
        tab.upload(save(SMALL, tmp_path / "small.png"))
        tab.says("step 1 of 2")
        tab.button("λ2").click()
    tab.says("Swept λ2")
    expect(tab.caption).not_to_contain_text("Unfinished")
    expect(tab.panel.locator("#sweep img")).to_have_count(8)
    value = SLIDERS["lambda2"].sweep[2]
    tab.panel.locator("#sweep").get_by_text(f"λ2 = {value:g}", exact=True).click()
    expect(tab.field("λ2")).to_have_value(f"{value:g}")
    expect(command(tab)).to_have_value(re.compile(f"--lambda2 {value} "))
    assert np.array_equal(tab.fetch(tab.panel.locator("#sweep img").nth(2)), tab.fetch(after(tab)))


def test_a_large_photos_region_and_strokes_are_those_of_its_download(tab, tmp_path):
    large = np.tile(with_rain(scene()), (4, 4, 1))
    tab.choose_fast()
    tab.upload(save(large, tmp_path / "large.png"))
    tab.says("the region is done")
    before = tab.panel.locator("#comparison img").first
    middle = before.get_attribute("src")
    overview = tab.panel.locator("#overview img")
    overview.scroll_into_view_if_needed()
    tab.paint(overview, (0.95, 0.95))
    expect(before).not_to_have_attribute("src", middle)
    tab.is_idle()
    corner = np.s_[-600:, -800:]
    assert np.array_equal(tab.fetch(before), large[corner])

    tab.panel.get_by_label("Keep", exact=True).check()
    tab.paint(after(tab), (0.5, 0.5), (-0.1, 0.5))  # out of the region, where nothing may be marked unseen
    mask = load(tab.download("Download keep mask", tmp_path))
    assert mask.shape == large.shape[:2]
    assert np.allclose(np.argwhere(mask[corner]).mean(0), (300, 205), atol=6)
    assert mask.sum() == mask[corner].sum()

    expect(tab.button("Download PNG")).to_be_hidden()
    tab.button("Derain the whole photo").click()
    whole = load(tab.download("Download whole PNG", tmp_path))
    assert np.array_equal(whole[corner], tab.fetch(after(tab)))
    assert np.array_equal(whole[mask], large[mask])
    tab.button("Undo stroke").click()
    expect(tab.button("Download earlier whole PNG")).to_be_visible()


def test_strokes_need_no_run_and_their_masks_repeat_them_on_the_command_line(tab, tmp_path, monkeypatch):
    marked = RAINY.copy()
    marked[166:170, 100:220] = 255, 0, 0
    tab.choose_fast()
    tab.upload(save(marked, tmp_path / "wet.png"))
    tab.says("wet.png: done")
    unpainted, status = tab.fetch(after(tab)), tab.status.inner_text()
    tab.panel.get_by_label("Keep", exact=True).check()
    tab.paint(after(tab), (0.1, 0.25), (0.9, 0.25))
    keep = load(tab.download("Download keep mask", tmp_path))
    tab.panel.get_by_label("Erase", exact=True).check()
    tab.paint(after(tab), (0.3, 0.75), (0.7, 0.75))
    erase = load(tab.download("Download erase mask", tmp_path))
    painted = load(tab.download("Download PNG", tmp_path / "page"))
    assert keep[56, 40:280].all()
    assert np.array_equal(painted[keep], marked[keep])
    assert not np.array_equal(painted[keep], unpainted[keep])
    assert psnr(painted[166:170, 100:220], CLEAN[166:170, 100:220]) > 18
    assert np.array_equal(painted[~(keep | erase)], unpainted[~(keep | erase)])
    assert tab.status.inner_text() == status

    monkeypatch.chdir(tmp_path)
    assert main(shlex.split(command(tab).input_value())[1:]) == 0
    assert psnr(load(tmp_path / "wet_derained.png"), painted) > 55

    for tool in ("erase", "keep"):
        tab.button("Undo stroke").click()
        expect(tab.button(f"Download {tool} mask")).to_be_hidden()
    assert np.array_equal(tab.fetch(after(tab)), unpainted)

    viewer, width = after(tab), after(tab).bounding_box()["width"]
    viewer.hover(force=True)
    tab.page.mouse.wheel(0, -300)
    wait_until(lambda: viewer.bounding_box()["width"] > width)
    tab.paint(viewer, (0.45, 0.4))
    dot = np.argwhere(load(tab.download("Download erase mask", tmp_path / "zoomed")))
    assert np.allclose(dot.mean(0), (0.4 * 224, 0.45 * 320), atol=2)
    tab.button("Undo stroke").click()
    expect(tab.button("Undo stroke")).to_be_hidden()
    wait_until(lambda: tab.panel.locator("#comparison img").first.evaluate("image => image.complete"))
    assert viewer.bounding_box()["width"] > width

    open_small(tab, tmp_path)
    wait_until(lambda: viewer.bounding_box()["width"] <= width)
    expect(tab.panel.get_by_label("Compare", exact=True)).to_be_checked()


def test_several_photos_go_on_past_a_bad_one_and_come_back_whole(tab, tmp_path):
    (bad := tmp_path / "bad.jpg").write_text("no photo")
    half = cut_short(save(RAINY, tmp_path / "half.jpg"))
    alpha = np.full(RAINY.shape[:2], 40000, np.uint16)
    write_photo(Photo(RAINY * np.uint16(257), alpha), tmp_path / "a.tif")
    write_photo(Photo(RAINY), tmp_path / "a.heic")
    tab.choose_fast()
    tab.upload(half, tmp_path / "a.tif", bad, tmp_path / "a.heic")
    tab.says(re.compile("a.tif: done.*half.jpg: is damaged"))
    tab.button("Derain all 4 photos").click()
    tab.says("2 of 4 photos done")

    tab.panel.get_by_label("Photo to tune on").click()
    tab.page.get_by_role("option", name="a.heic").click()
    tab.says("a.heic: done")
    tab.shows(re.compile("ZIP of 2 of 4 photos.*bad.jpg: is not a readable"))
    with ZipFile(tab.download("Download ZIP", tmp_path)) as archive:
        assert archive.namelist() == ["a_derained.tif.png", "a_derained.heic.png"]
        deep = read_photo(archive.extract("a_derained.tif.png", tmp_path))
    assert deep.pixels.dtype == np.uint16
    assert np.array_equal(deep.alpha, alpha)

    open_small(tab, tmp_path)
    expect(tab.button("Derain all")).to_be_hidden()
    expect(tab.panel.locator(".refusal, .notice")).to_have_count(0)
    assert (
        tab.download("Download earlier ZIP", tmp_path / "later").read_bytes()
        == (tmp_path / "derained.zip").read_bytes()
    )
    tab.button("Clear").click()
    tab.says("Drop a rainy photo")
    expect(tab.panel.locator("#comparison img")).to_have_count(0)
    expect(tab.button("ZIP")).to_be_hidden()


def test_a_refused_file_leaves_the_running_job_and_its_photo(tab, server, tmp_path):  # noqa: F811
    with server.holding():
        tab.upload(save(SMALL, tmp_path / "small.png"))
        tab.says("step 1 of")
        tab.upload(cut_short(save(RAINY, tmp_path / "half.jpg")))
        tab.says(re.compile("step 1 of.*half.jpg: is damaged"))
    tab.says("small.png: done")
    assert tab.download("Download PNG", tmp_path).name == "small_derained.png"


def test_a_wrong_number_is_explained_until_it_is_corrected(tab, tmp_path):
    tab.enter("N", 1)
    open_small(tab, tmp_path)
    for typed, message in ((3000, re.compile(r"λ1 must be from 0 to \d+, not 3000")), ("", "λ1 needs a number")):
        tab.field("λ1").fill(str(typed))
        tab.field("λ1").blur()
        tab.says(message)
        expect(tab.field("λ1")).to_have_value(str(typed))
    tab.enter("λ1", 100)
    tab.shows("λ1 = 100,")
    expect(tab.status).not_to_contain_text("λ1")
    tab.choose_fast()
    tab.shows("· Fast")
    tab.panel.get_by_label("Guided", exact=True).check()
    tab.shows("N = 1,")  # a preset leaves the sliders alone
    tab.is_idle()


def test_a_dry_photo_says_so_and_the_viewer_takes_a_drop(tab, tmp_path):
    tab.choose_fast()
    tab.upload(save(RAINY, tmp_path / "wet.png"))
    tab.says("wet.png: done")
    expect(tab.caption).not_to_contain_text("No rain")
    data = list(save(np.full_like(SMALL, 120), tmp_path / "dry.png").read_bytes())
    holding = (
        "data => { const t = new DataTransfer(); t.items.add(new File([new Uint8Array(data)], 'dry.png')); return t }"
    )
    after(tab).dispatch_event("drop", {"dataTransfer": tab.page.evaluate_handle(holding, data)})
    tab.shows(re.compile("dry.png.*No rain was found"))


def test_a_bad_file_is_named_as_text_and_the_tab_goes_on(tab, tmp_path):
    (bad := tmp_path / "a &amp; b.png").write_text("no photo")
    tab.choose_fast()
    tab.upload(bad)
    expect(tab.status.locator(".refusal")).to_have_text(re.compile(r"^a &amp; b.png: is not a readable JPEG"))
    tab.upload(save(RAINY[:1, :1], tmp_path / "dot.png"))
    tab.says("dot.png: done")


def test_what_a_download_loses_is_said_for_as_long_as_its_photo_is_there(tab, tmp_path):
    (source := tmp_path / "hdr.jpg").write_bytes(ultra_hdr(picture(channels=1)))
    tab.choose_fast()
    tab.upload(source)
    tab.says("hdr_derained.png: is written without the source's gain map")
    open_small(tab, tmp_path)
    expect(tab.status).not_to_contain_text("gain map")


def test_once_clip_is_there_its_download_is_not_announced(tab, server, tmp_path):  # noqa: F811
    tab.enter("N", 1)
    open_small(tab, tmp_path)
    with server.holding(0):
        tab.upload(save(RAINY[:64, 96:192], tmp_path / "next.png"))
        tab.says("The fast result is in. Refining…")
    tab.says("next.png: done")


def test_offline_the_fast_result_stays_in_view_on_a_phone(browser, tmp_path):  # noqa: F811
    phone = {"viewport": {"width": 360, "height": 700}, "color_scheme": "dark"}
    with (
        running("-c", HELD_APP, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path)) as offline,
        visiting(browser, offline, "Photo", **phone) as tab,
    ):
        with offline.holding(0):
            tab.panel.locator(".examples button").first.click()
            tab.says("Downloading CLIP")
        tab.says(re.compile("Could not download CLIP.*fast preset"))
        tab.shows("Unfinished: only the fast result")
        expect(after(tab)).to_be_visible()
        tab.choose_fast()
        assert tab.download("Download PNG", tmp_path).name.endswith("_derained.png")
        assert tab.page.evaluate("document.documentElement.scrollWidth") <= 360
        assert tab.overflowing() == []
