"""The parts of the web app that need no browser."""

from threading import Event

import numpy as np
import pytest
from scenery import scene
from web import wait_until

from derain_core.media.photo import Photo
from derain_core.ui import runner, scratch
from derain_core.ui.brush import Stroke, masks
from derain_core.ui.photo import jobs
from derain_core.ui.pictures import show
from derain_core.ui.session import Session, Sessions


@pytest.fixture
def queue(tmp_path, monkeypatch):
    monkeypatch.setenv(scratch.VARIABLE, str(tmp_path))
    yield (started := runner.JobRunner())
    started.close()


def test_a_replaced_job_changes_nothing_and_an_unforeseen_error_is_told(queue):
    session, inside, go_on = Session(), Event(), Event()

    def slow():
        inside.set()
        go_on.wait()
        yield {"refusal": "from the old job"}

    def broken():
        yield runner.busy(1 / 0)

    queue.order(session, "tune", slow())
    inside.wait()
    queue.order(session, "tune", broken())
    go_on.set()
    wait_until(lambda: session.status.state == "fault")
    assert "did not foresee" in session.status.text
    assert session.refusal == ""


def test_an_absent_visitors_job_runs_on_until_someone_else_waits(queue):
    absent, present = Session(), Session()
    absent.seen_at -= runner.ABSENT_S + 1
    queue.order(absent, "run", (runner.busy("Running") for _ in iter(int, 1)))
    wait_until(lambda: absent.changes > 10)
    queue.order(present, "run", (runner.ended("Done") for _ in range(1)))
    wait_until(lambda: present.status.text == "Done")
    assert "others were waiting" in absent.status.text


def test_a_late_request_does_not_undo_a_later_one():
    session = Session()
    assert session.newest(["steps"], [1], sent_at=2) == [1]
    assert session.newest(["steps", "seed"], [49, 7], sent_at=1) == [1, 7]


def test_an_idle_session_is_forgotten():
    sessions = Sessions(Session)
    idle, working = sessions.open("a" * 32), sessions.open("b" * 32)
    idle.changed_at -= scratch.IDLE_S
    assert (sessions.poll("a" * 32), sessions.poll("b" * 32)) == (None, working)


def test_a_sweeps_close_up_is_where_the_results_differ():
    plain, other = scene(height=600, width=800), scene(height=600, width=800)
    other[430:580, 30:230] += 20
    assert jobs.most_different([plain, plain, other]) == np.s_[430:580, 30:230]


def test_a_later_stroke_covers_an_earlier_one():
    area = np.s_[0:10, 0:20]
    made = masks((Stroke("keep", 3, ((0, 5), (19, 5)), area), Stroke("erase", 3, ((10, 5),), area)), 10, 20)
    assert [(made["keep"][5, x], made["erase"][5, x]) for x in (2, 10)] == [(True, False), (False, True)]


def test_a_shown_picture_keeps_its_colours_and_no_other_tag(tmp_path, monkeypatch):
    written = []
    monkeypatch.setattr("derain_core.ui.pictures.encode_photo", lambda photo, _: written.append(photo.metadata))
    colours = {"icc_profile": b"profile", "nclx_profile": {"color_primaries": 12}, "png_colour": [b"gAMA"]}
    show(Photo(scene(), metadata=colours | {"exif": b"where it was taken"}), tmp_path / "a.png")
    assert written == [colours]
