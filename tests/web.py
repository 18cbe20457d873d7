"""Runs the app in a process of its own, and drives it in Chromium."""

import io
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from gradio_client import Client
from media_files import ffmpeg
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from scenery import rainy_clip

ROOT = Path(__file__).parent.parent
HELD_APP = (ROOT / "tests/held_app.py").read_text()  # run as text, it imports the package from ROOT
SMALL_LIMIT = "from derain_core import cli, ui; ui.Engine.upload_limit_mb = 1; cli.main()"
PATIENCE_S = 180  # enough for a busy machine to fetch CLIP; only a failing test waits it out
expect.set_options(timeout=PATIENCE_S * 1000)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)


@dataclass
class Server:
    process: subprocess.Popen
    port: int
    temporary: Path  # its TMPDIR

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def client(self, downloads, **options):
        return Client(self.url, download_files=downloads, verbose=False, analytics_enabled=False, **options)

    @contextmanager
    def holding(self, step=1):
        """Holds tuning after that sampling step, and a clip or a whole photo after its first sign of progress."""
        (draft := self.temporary / "draft").write_text(str(step))
        hold = draft.rename(self.temporary / "hold")
        try:
            yield
        finally:
            hold.unlink()

    def is_up(self):
        assert self.process.poll() is None, "the app ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def files(self, pattern="*"):
        """What lies in the app's scratch folder. Unlike a glob, `os.walk` bears with folders that vanish."""
        found = (Path(home, name) for home, folders, files in os.walk(self.temporary) for name in folders + files)
        return [path for path in found if "derain-ui-" in str(path) and path.match(pattern)]


@contextmanager
def running(*arguments, python=sys.executable, cwd=ROOT, port=0, **environment):
    if not port:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
    with TemporaryDirectory() as temporary:
        # One thread: several wait for each other, which is very slow on cores shared with a browser.
        environment |= {"GRADIO_SERVER_PORT": str(port), "TMPDIR": temporary, "OMP_NUM_THREADS": "1"}
        process = subprocess.Popen([python, *(arguments or ["app.py"])], cwd=cwd, env=os.environ | environment)
        try:
            server = Server(process, port, Path(temporary))
            wait_until(server.is_up)
            yield server
        finally:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def server():
    with running("-c", HELD_APP) as app:
        yield app


@pytest.fixture(scope="module")
def browser():
    """The system's Chromium, or else the one that `playwright install chromium` fetched."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def is_action(request):
    """An action carries its time, where a call for a drawing has text."""
    return "/gradio_api/run/" in request.url and isinstance(request.post_data_json["data"][1], int | float)


class Tab:
    """One tab of the page, as a visitor sees it."""

    def __init__(self, page, name, frame=None):
        self.page, self.panel = page, (frame or page).locator(f"#{name.lower()}-tab")
        expect((frame or page).locator("#device")).not_to_have_text("Starting…")
        (frame or page).get_by_role("tab", name=name).click()
        self.status, self.caption = self.panel.locator(".status"), self.panel.locator(".block.caption")
        expect(self.status).to_be_visible()  # the first drawing, which sets the controls

    def button(self, name):
        return self.panel.get_by_role("button", name=name)

    def upload(self, *paths):
        expect(self.panel.locator(".drop-zone .file-preview")).to_have_count(0)  # the last upload is taken in
        self.panel.locator(".drop-zone input[type=file]").set_input_files(paths)

    def slider(self, label):
        return self.panel.get_by_label(f"range slider for {label}")

    def field(self, label):
        return self.panel.get_by_label(f"number input for {label}")

    def enter(self, label, value):
        """Returns once the server has the value, so that nothing overtakes it."""
        if self.field(label).input_value() != str(value):
            self.field(label).fill(str(value))
            with self.page.expect_response(lambda answer: is_action(answer.request)):
                self.field(label).press("Enter")

    def says(self, text):
        expect(self.status).to_contain_text(text)

    def shows(self, text):
        expect(self.caption).to_contain_text(text)

    def choose_fast(self):
        self.panel.get_by_label("Fast", exact=True).check()
        expect(self.slider("λ1")).to_be_disabled()

    def is_idle(self):
        expect(self.button("Stop")).to_be_disabled()

    def paint(self, picture, *points):
        """A stroke through points given as shares of the picture, which is fitted into its element."""
        picture.scroll_into_view_if_needed()
        wait_until(lambda: picture.evaluate("image => image.complete && image.naturalWidth"))
        box, size = picture.bounding_box(), np.array(picture.evaluate("i => [i.naturalWidth, i.naturalHeight]"))
        room = np.array([box["width"], box["height"]])
        places = (np.array(points) - 0.5) * size * min(room / size) + [box["x"], box["y"]] + room / 2
        self.page.mouse.move(*places[0].tolist())
        self.page.mouse.down()
        for place in places[1:].tolist():
            self.page.mouse.move(*place)
        self.page.mouse.up()

    def overflowing(self):
        """The buttons that stick out of the window, or whose text sticks out of them."""
        wide = "b => b.getBoundingClientRect().right > innerWidth || b.matches('.md') && b.scrollWidth > b.clientWidth"
        return self.panel.locator("button:visible").evaluate_all(f"all => all.filter({wide}).map(b => b.innerText)")

    def fetch(self, picture):
        return load(io.BytesIO(self.page.request.get(picture.get_attribute("src")).body()))

    def download(self, name, folder):
        with self.page.expect_download() as event:
            self.button(name).click()
        event.value.save_as(path := folder / event.value.suggested_filename)
        return path


@contextmanager
def new_page(browser, server, **options):
    """Also checks that the page raises no error, and asks nothing of any other host."""
    with browser.new_context(**options) as context:
        context.set_default_timeout(PATIENCE_S * 1000)
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith((server.url, "data:")) or faults.append(request.url))
        yield page
        assert faults == []


@contextmanager
def visiting(browser, server, name, **options):
    with new_page(browser, server, **options) as page:
        page.goto(server.url)
        yield Tab(page, name)


def save(pixels, path):
    Image.fromarray(pixels).save(path)
    return path


def load(path):
    return np.array(Image.open(path))


def save_clip(path, count, fps=4):
    """A small rainy clip with sound that rolls by a degree a frame, and its dry frames."""
    rainy, clean = rainy_clip(np.arange(count) % 30, height=96, width=128)
    (raw := path.with_name("frames.raw")).write_bytes(np.array(rainy).tobytes())
    sound = f"-f lavfi -i sine=d={count / fps}"
    ffmpeg(f"-f rawvideo -pix_fmt rgb24 -s 128x96 -r {fps} -i", raw, sound, "-crf 8 -pix_fmt yuv420p", path)
    return path, np.array(clean)
