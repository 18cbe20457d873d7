"""The video tab, in Chromium, on the shipped network."""

import re
from zipfile import ZipFile

import pytest
from media_files import cut_short, make_clip, probe, shown
from playwright.sync_api import expect
from scenery import psnr
from web import browser, load, save_clip, server, visiting, wait_until  # noqa: F401

PLAYERS = "[...document.querySelectorAll('#player video')]"


@pytest.fixture
def tab(browser, server):  # noqa: F811
    with visiting(browser, server, "Video") as tab:
        yield tab


def test_preview_trim_and_download(tab, server, tmp_path):  # noqa: F811
    source, clean = save_clip(tmp_path / "50% rain #1.mov", 24)
    tab.upload(source)
    tab.says(re.compile("preview of 50% rain #1.mov. All 24 frames will take about"))
    tab.page.wait_for_function(f"{PLAYERS}.filter(video => Math.abs(video.duration - 3) < 0.2).length == 2")

    tab.enter("Start", 1)
    tab.enter("End", 5)
    tab.button("Derain the clip").click()
    tab.says("16 frames done")
    result = tab.download("Download clip", tmp_path)
    assert result.name == "50% rain #1_1-5s_derained.mov"
    assert probe(result).tracks == probe(source).tracks != []
    rainy, dry = shown(source).reshape(clean.shape)[4:20], clean[4:20]
    assert psnr(shown(result).reshape(dry.shape), dry) > psnr(rainy, dry) + 1
    with ZipFile(tab.download("Download report", tmp_path)) as report:
        assert len(report.read("motion.csv").splitlines()) == 1 + 16

    tab.enter("End", 6)
    tab.shows("1 to 5 s, strength 1 Earlier settings")
    tab.button("Preview 3 s").click()
    tab.shows(re.compile("To download: .* 1 to 5 s.* 1 to 6 s.*Preview of its first 3 s"))
    with server.holding():
        tab.button("Derain the clip").click()
        tab.says("Deraining: frame 1 of 20")
        tab.upload(cut_short(make_clip(tmp_path / "half.mkv"), 0.1))
        tab.says(re.compile("Deraining: frame 1 of 20.*half.mkv: is damaged"))
        tab.shows("Preview of its first 3 s")
        tab.button("Stop").click()
        tab.says("Stopped.")
    tab.shows("Preview of its first 3 s")
    assert tab.download("Download report", tmp_path).name == "50% rain #1_1-6s_preview_report.zip"
    assert tab.download("Download earlier clip", tmp_path / "later").read_bytes() == result.read_bytes()
    tab.button("Clear").click()
    tab.says("Drop a rainy clip")
    expect(tab.panel.locator("video")).to_have_count(0)
    expect(tab.button("Download")).to_have_count(0)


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
    tab.panel.locator("video.follower").click()
    tab.page.wait_for_function(f"{PLAYERS}.every(video => !video.paused)")
    tab.page.get_by_role("tab", name="Photo").click()
    tab.page.wait_for_function(f"{PLAYERS}.every(video => video.paused)")
    tab.page.get_by_role("tab", name="Video").click()

    marker = tab.panel.locator("#motion #marked path").first
    middle = marker.get_attribute("d")
    tab.slider("Frame").press("End")
    expect(marker).not_to_have_attribute("d", middle)
    frame = tab.panel.locator("#frame img")
    expect(frame).to_have_attribute("src", re.compile("7.jpg$"))
    box = frame.bounding_box()
    frame.click(position={"x": box["width"] / 2, "y": box["height"] / 4})
    expect(tab.panel.get_by_role("img", name=re.compile(r"Attention of frame 7 at x 6\d, y 2\d"))).to_be_visible()
    angle = re.search(r"Frame 7, at 1.75 s: angle (\S+)°, velocity", tab.panel.locator("#roll").inner_text())[1]
    assert float(angle) == pytest.approx(7, abs=1)


def test_the_maps_always_belong_to_the_frame_in_the_picker(tab, server, tmp_path):  # noqa: F811
    tab.upload(save_clip(tmp_path / "wet.mp4", 16)[0])
    tab.says("preview of wet.mp4")
    tab.enter("Frame", 7.5)
    tab.says("The frame must be a whole number, not 7.5")
    frame, maps = tab.panel.locator("#frame img"), tab.panel.locator("#attention .figure")
    for index in (2, 9):
        tab.field("Frame").fill(str(index))
        frame.click()
        expect(maps).to_have_attribute("aria-label", re.compile(f"of frame {index} "))
    expect(tab.status).not_to_contain_text("whole number")
    png = tab.download("Download maps", tmp_path)
    assert png.name.startswith("wet_preview_attention_9_x")
    assert load(png).shape[1] > 1000

    with server.holding():
        tab.button("Derain the clip").click()
        tab.says("frame 1 of 16")
        frame.click()
    tab.says("16 frames done")
    expect(tab.field("Frame")).to_have_value("8")
    expect(maps).to_have_count(0)
    expect(tab.button("Download maps")).to_be_hidden()


def test_strength_and_a_keep_area_reach_the_clip(tab, tmp_path):
    source, _ = save_clip(tmp_path / "wet.mp4", 8)
    rainy = shown(source).reshape(8, 96, 128, 3)

    def derain(name):
        tab.button("Derain the clip").click()
        return shown(tab.download("Download clip", tmp_path / name)).reshape(rainy.shape)

    tab.upload(source)
    tab.says("8 frames done")
    plain = shown(tab.download("Download clip", tmp_path / "plain")).reshape(rainy.shape)
    tab.button("Keep area").click()
    tab.field("Brush size").fill("80")
    tab.paint(tab.panel.locator("#keep-area img"), (0.1, 0.2), (0.9, 0.2))
    mask = load(tab.download("Download keep mask", tmp_path))
    assert mask[19, 15:110].all()
    assert not mask[70:].any()
    kept = derain("kept")
    tab.shows("with a Keep area")
    assert psnr(kept[:, mask], rainy[:, mask]) > psnr(plain[:, mask], rainy[:, mask]) + 3
    assert psnr(kept[:, 70:], plain[:, 70:]) > psnr(kept[:, 70:], rainy[:, 70:]) + 3

    tab.enter("Strength", 0)
    tab.shows("Earlier settings")
    assert psnr(derain("untouched")[:, 70:], rainy[:, 70:]) > psnr(kept[:, 70:], rainy[:, 70:]) + 3


def test_stop_leaves_no_result_and_no_draft(tab, server, tmp_path):  # noqa: F811
    tab.upload(make_clip(tmp_path / "long.mp4", video="testsrc2=s=96x64:r=25:d=120"))
    tab.button("Derain the clip").click()
    tab.says(re.compile(r"frame \d+ of 3000 · about .* left"))
    assert server.files("*.partial")
    tab.button("Stop").click()
    wait_until(lambda: not server.files("*.partial"))
    tab.says("Stopped.")
    assert server.files("long_derained.*") == []
    expect(tab.button("Download clip")).to_be_hidden()


def test_a_clip_that_breaks_off_is_refused_by_name(tab, tmp_path):
    tab.upload(cut_short(make_clip(tmp_path / "half.mkv"), 0.1))
    expect(tab.status.locator(".refusal")).to_have_text("half.mkv: is damaged or cut short")
    expect(tab.button("Derain the clip")).to_be_disabled()


def test_a_second_clip_replaces_all_of_the_first_or_none_of_it(tab, browser, server, tmp_path):  # noqa: F811
    tab.upload(save_clip(tmp_path / "good.mp4", 8)[0])
    tab.says("8 frames done")
    tab.enter("Start", 1)
    tab.shows("Earlier settings")
    data = bytearray(make_clip(tmp_path / "holed.mp4").read_bytes())
    data[len(data) // 3 : len(data) // 2] = bytes(len(data) // 2 - len(data) // 3)
    (tmp_path / "holed.mp4").write_bytes(data)
    tab.upload(tmp_path / "holed.mp4")
    tab.says("holed.mp4: is damaged")
    tab.button("Derain the clip").click()
    tab.says("good.mp4: 4 frames done")

    with visiting(browser, server, "Video") as other:
        tab.upload(cut_short(make_clip(tmp_path / "short.mkv"), 0.8))
        tab.says(re.compile("frames done.*short.mkv: is cut short"))
        tab.shows("short.mkv · Untrimmed")
        expect(tab.field("Start")).to_have_value("0")
        other.upload(cut_short(make_clip(tmp_path / "half.mkv"), 0.1))
        expect(other.status).to_have_text("Drop a rainy clip, or pick the example.half.mkv: is damaged or cut short")
