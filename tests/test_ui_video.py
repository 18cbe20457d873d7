"""The video tab, in Chromium, on the shipped network."""

import re
from zipfile import ZipFile

import pytest
from media_files import cut_short, make_clip, probe, shown
from playwright.sync_api import expect
from scenery import psnr
from web import browser, save_clip, server, visiting, wait_until  # noqa: F401

PLAYERS = "[...document.querySelectorAll('#player video')]"


@pytest.fixture
def tab(browser, server):  # noqa: F811
    with visiting(browser, server, "Video") as tab:
        yield tab


def test_preview_trim_and_download(tab, tmp_path):
    source, clean = save_clip(tmp_path / "50% rain #1.mov", 24)
    tab.upload(source)
    tab.says(re.compile("preview of 50% rain #1.mov. All 24 frames will take about"))
    tab.page.wait_for_function(f"{PLAYERS}.filter(video => Math.abs(video.duration - 3) < 0.2).length == 2")

    tab.enter("Start", 1)
    tab.enter("End", 5)
    tab.button("Derain the clip").click()
    tab.says("16 frames done")
    result = tab.download("Download clip", tmp_path)
    assert result.name == "50% rain #1_derained.mov"
    assert probe(result).tracks == probe(source).tracks != []
    rainy, dry = shown(source).reshape(clean.shape)[4:20], clean[4:20]
    assert psnr(shown(result).reshape(dry.shape), dry) > psnr(rainy, dry) + 1
    with ZipFile(tab.download("Download report", tmp_path)) as report:
        assert len(report.read("motion.csv").splitlines()) == 1 + 16


def test_the_players_keep_in_step_and_a_click_shows_attention(tab, tmp_path):
    tab.upload(save_clip(tmp_path / "short.mp4", 8)[0])
    tab.says("8 frames done")
    tab.page.wait_for_function(f"{PLAYERS}.filter(video => video.readyState >= 2).length == 2")
    tab.page.evaluate(f"{PLAYERS}[1].currentTime = 1.25")
    tab.page.wait_for_function(f"{PLAYERS}[0].currentTime == 1.25")
    tab.panel.locator("video.follower").click()
    in_step = "!before.paused && Math.abs(before.currentTime - after.currentTime) < 0.1 && before.currentTime != 1.25"
    tab.page.wait_for_function(f"(([before, after]) => {in_step})({PLAYERS})")
    tab.panel.locator("video.follower").click()
    tab.page.wait_for_function(f"{PLAYERS}.every(video => video.paused)")

    marker = tab.panel.locator("#motion #marked path").first
    middle = marker.get_attribute("d")
    tab.slider("Frame").press("End")
    expect(marker).not_to_have_attribute("d", middle)
    frame = tab.panel.locator("#frame img")
    expect(frame).to_have_attribute("src", re.compile("7.jpg$"))
    box = frame.bounding_box()
    frame.click(position={"x": box["width"] / 2, "y": box["height"] / 4})
    expect(tab.panel.get_by_role("img", name=re.compile(r"Attention of frame 7 at x 6\d, y 2\d"))).to_be_visible()


def test_stop_leaves_no_result_and_no_draft(tab, server, tmp_path):  # noqa: F811
    tab.upload(make_clip(tmp_path / "long.mp4", video="testsrc2=s=96x64:r=25:d=120"))
    tab.button("Derain the clip").click()
    tab.says(re.compile(r"frame \d+ of 3000 · about .* left"))
    assert server.files("*.partial")
    tab.button("Stop").click()
    wait_until(lambda: not server.files("*.partial"))
    tab.says("Stopped.")
    assert server.files("long_derained.*") == []
    expect(tab.button("Download clip")).to_be_disabled()


def test_a_clip_that_breaks_off_is_refused_by_name(tab, tmp_path):
    tab.upload(cut_short(make_clip(tmp_path / "half.mkv"), 0.1))
    expect(tab.status).to_have_text("half.mkv: is damaged or cut short")
    expect(tab.button("Derain the clip")).to_be_disabled()
