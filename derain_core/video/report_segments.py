"""The report of a clip that is restored in segments."""

import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from derain_core.media.clip import Clip
from derain_core.media.clip_segments import join_segments, write_segment
from derain_core.media.faults import as_file_error
from derain_core.video import report
from derain_core.video.report import ATTENTION, RAIN_CLIP, Row

if TYPE_CHECKING:
    from derain_core.video.pipeline import RestoredFrame, VideoDerainer

ROWS, RAIN = "report.json", "rain"


@contextmanager
def report_segment(
    folder: Path, clip: Clip, derainer: "VideoDerainer", frames: range, angle_deg: float
) -> Iterator[Callable[[float, "RestoredFrame"], None]]:
    """Yields a function that takes each of these `frames`. Their angles are stored less `angle_deg`, the one before."""
    rows: list[Row] = []
    middle, point = clip.frame_count // 2, None

    def add(time_s: float, frame: "RestoredFrame") -> None:
        nonlocal point
        row, rain = report.observe(time_s, frame)
        if middle in frames and frames.start + len(rows) == middle:
            point = report.rainiest_point(rain.pixels)
        rows.append(row._replace(angle_deg=row.angle_deg - angle_deg))
        write(rain)

    with write_segment(report.rain_clip(clip), folder / RAIN_CLIP, folder / RAIN) as write:
        yield add
    with as_file_error(folder, "cannot be written"):
        (folder / ROWS).write_text(json.dumps(rows), encoding="utf-8")
        if point is not None:
            first = max(middle - report.REACH, 0)  # read again, as they may lie in other segments
            with closing(clip.part(first, middle + report.REACH + 1).frames()) as around:
                window = {index: frame.pixels for index, frame in enumerate(around, first)}
            report.draw_attention(derainer, window, middle, *point).savefig(folder / ATTENTION, dpi=report.DPI)


def join_reports(folder: Path, clip: Clip, segments: Sequence[Path]) -> None:
    join_segments(report.rain_clip(clip), folder / RAIN_CLIP, [segment / RAIN for segment in segments])
    rows: list[Row] = []
    with as_file_error(folder, "cannot be written"):
        for segment in segments:
            before = rows[-1].angle_deg if rows else 0
            stored = map(Row._make, json.loads((segment / ROWS).read_bytes()))
            rows += [row._replace(angle_deg=row.angle_deg + before) for row in stored]
            for figure in segment.glob(ATTENTION):
                shutil.copyfile(figure, folder / ATTENTION)
        report.write_tables(folder, rows)
