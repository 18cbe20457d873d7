"""The page as a whole, in Chromium: reloads, cuts, restarts, other visitors and small screens."""

import re

import httpx
from playwright.sync_api import expect
from scenery import rainy_photo
from web import SMALL_LIMIT, Tab, browser, new_page, running, save, save_clip, server, visiting  # noqa: F401

SMALL = rainy_photo()[0][:64, :96]


def test_a_reload_and_a_cut_bring_back_the_uploads_the_settings_and_the_run(browser, server, tmp_path):  # noqa: F811
    with visiting(browser, server, "Video") as video:
        page = video.page
        video.upload(save_clip(tmp_path / "wet.mp4", 8)[0])
        video.says("8 frames done")
        video.enter("Start", 1)
        video.shows("Earlier settings")
        photo = Tab(page, "Photo")
        photo.enter("N", 3)
        with server.holding(2):
            photo.upload(save(SMALL, tmp_path / "a.png"), save(SMALL, tmp_path / "b.png"))
            photo.says("step 2 of 3")
            page.reload()
            photo.says("step 2 of 3")
            expect(photo.field("N")).to_have_value("3")
            page.context.set_offline(True)
            expect(page.locator("body.offline")).to_be_attached()
        page.context.set_offline(False)
        photo.says("a.png: done")
        expect(photo.button("Derain all 2 photos")).to_be_visible()
        assert photo.download("Download PNG", tmp_path).name == "a_derained.png"
        video = Tab(page, "Video")
        page.reload()
        expect(video.panel).to_be_visible()
        expect(video.field("Start")).to_have_value("1")
        assert video.download("Download earlier clip", tmp_path).name == "wet_derained.mp4"


def test_after_a_restart_the_page_says_so_and_works(browser, tmp_path):  # noqa: F811
    with running() as first, visiting(browser, first, "Photo") as tab:
        tab.choose_fast()
        tab.upload(save(SMALL, tmp_path / "a.png"))
        tab.says("a.png: done")
        first.process.kill()
        first.process.wait()
        with running(port=first.port):
            tab.says("The server has restarted")
            expect(tab.panel.locator("#comparison img")).to_have_count(0)
            tab.choose_fast()
            tab.upload(save(SMALL, tmp_path / "b.png"))
            expect(tab.status).to_have_text(re.compile(r"^b.png: done in [^s]*s\.$"))


def test_behind_a_login_with_an_upload_limit(browser, tmp_path):  # noqa: F811
    command = "-c", SMALL_LIMIT, "ui", "--auth", "ada:secret"
    (large := tmp_path / "large.png").write_bytes(bytes(2**20 + 1))
    with running(*command) as first, new_page(browser, first) as page:
        page.goto(first.url)
        page.get_by_label("username").fill("ada")
        page.get_by_label("password").fill("secret")
        page.get_by_role("button", name="Login").click()
        tab = Tab(page, "Photo")
        tab.choose_fast()
        tab.upload(large)
        expect(page.get_by_text(re.compile("maximum allowed size")).first).to_be_visible()
        tab.upload(save(SMALL, tmp_path / "a.png"))
        tab.says("a.png: done")
        assert tab.download("Download PNG", tmp_path).name == "a_derained.png"
        for address in (tab.panel.locator("#comparison img").last.get_attribute("src"), f"{first.url}/derain/versions"):
            assert httpx.get(address).status_code == 401
        first.process.kill()
        first.process.wait()
        with running(*command, port=first.port):  # which knows no login
            expect(page.get_by_role("button", name="Login")).to_be_visible()


def test_a_second_visitor_waits_in_line_and_sees_only_their_own(browser, server, tmp_path):  # noqa: F811
    with visiting(browser, server, "Photo") as first, visiting(browser, server, "Photo") as second:
        with server.holding():
            first.upload(save(SMALL, tmp_path / "first.png"))
            first.says("step 1 of")
            second.upload(save(SMALL, tmp_path / "second.png"))
            second.says("Waiting for its turn: 1 ahead")
            first.button("Stop").click()
            first.says("Stopped.")
        second.says("second.png: done")
        assert "first" not in second.panel.inner_text()
        assert "second.png" not in first.page.content()


def test_status_and_actions_stay_in_sight_on_a_laptop_and_fit_a_phone(browser, server, tmp_path):  # noqa: F811
    with visiting(browser, server, "Photo", viewport={"width": 1366, "height": 657}) as photo:
        page = photo.page
        photo.choose_fast()
        photo.upload(save(SMALL, tmp_path / "a.png"), save(SMALL, tmp_path / "b.png"))
        photo.says("a.png: done")
        photo.button("Derain all").click()
        photo.says("2 of 2 photos done")
        video = Tab(page, "Video")
        video.upload(save_clip(tmp_path / "wet.mp4", 4)[0])
        video.says("4 frames done")
        for width in (1366, 768, 360):
            page.set_viewport_size({"width": width, "height": 657})
            for name, download in (("Photo", "Download ZIP"), ("Video", "Download clip")):
                tab = Tab(page, name)
                for top in (0, 900):
                    page.evaluate(f"scrollTo(0, {top})")
                    for part in (tab.status, tab.button("Stop"), tab.button(download)):
                        expect(part).to_be_in_viewport(ratio=0.99)
                assert tab.overflowing() == []
        Tab(page, "Photo").button("Fullscreen").click()
        photo.button("Exit fullscreen").click()  # which the bar must not cover
