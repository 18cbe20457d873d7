"""Our counterparts of DeLiVR's Table 2 and rotation-perturbation study, and the accuracy of the reported angles."""

from collections.abc import Collection, Iterator, Sequence
from itertools import product
from pathlib import Path
from statistics import fmean

import numpy as np

from derain_core.batch import progress_bar
from derain_core.datasets.sets import PictureSet, Sample
from derain_core.evaluation import shake
from derain_core.evaluation.comparison import Comparison
from derain_core.evaluation.metrics import Scorer
from derain_core.evaluation.quality import restored_frames, score
from derain_core.evaluation.variants import VARIANTS, train_variant
from derain_core.media.faults import FileError
from derain_core.media.text import markdown
from derain_core.training.scenes import Sources
from derain_core.video.pipeline import VideoDerainer

JOLTS_DEG = (0, 2, 5)
QUERIES = (1 / 3, 2 / 3)  # where attention is read, along each side of a clip's middle frame


def video_tables(
    clips: Sequence[PictureSet],
    tables: Collection[str],
    metrics: Collection[str],
    sources: Sources,
    steps: int,
    runs: Path,
    device: str | None = None,
    weights: str | Path | None = None,
) -> Iterator[str]:
    """Yields Markdown. Tables "2" and "rotation" train what `runs` lacks; "angles" measures `weights`."""
    compared = "2" in tables or "rotation" in tables
    for clip in clips:
        if len(clip) < 2:
            raise FileError(clip.path, "needs at least two frames")
        if compared and clip.reference == "none":
            raise FileError(clip.path, "has no clean twin, so it serves only for --tables angles")
    if compared:
        variants = {
            variant.title: VideoDerainer(device, train_variant(name, sources, steps, runs, device))
            for name, variant in VARIANTS.items()
        }
        if "2" in tables:
            table = _ablation(clips, variants, Scorer(metrics, device))
            yield f"### Table 2: components, {steps} steps each\n\n{table}"
        if "rotation" in tables:
            yield f"### Every third frame rolled\n\n{_rotation(clips, variants, Scorer(['psnr'], device))}"
    if "angles" in tables:
        yield f"### RMS error from frame to frame\n\n{angle_table(clips, VideoDerainer(device, weights))}"


def _ablation(clips: Sequence[PictureSet], variants: dict[str, VideoDerainer], scorer: Scorer) -> str:
    comparison = Comparison()
    with progress_bar(True, len(variants) * sum(map(len, clips)), "frame") as bar:
        for (index, title), clip in product(enumerate(variants), clips):
            for scored, _ in score(restored_frames(clip, variants[title]), scorer, clip=True):
                comparison.add(title, clip.name, scored.result)
                if index == 0:
                    comparison.add("input", clip.name, scored.input)
                bar.update()
    return comparison.table({title: title for title in ("input", *variants)})


def _rotation(clips: Sequence[PictureSet], variants: dict[str, VideoDerainer], scorer: Scorer) -> str:
    results = np.zeros((len(variants), 2, len(JOLTS_DEG)))  # PSNR and entropy, as means over the clips
    with progress_bar(True, len(clips) * len(JOLTS_DEG) * len(variants), "clip") as bar:
        for clip, (column, degrees) in product(clips, enumerate(JOLTS_DEG)):
            samples = shake.moved(list(clip), shake.jolts(len(clip), degrees))
            for row, derainer in enumerate(variants.values()):
                psnr = fmean(scorer(result, sample)["psnr"] for sample, result in restored_frames(samples, derainer))
                results[row, :, column] += np.array([psnr, _entropy(samples, derainer)]) / len(clips)
                bar.update()
    header = ["", *(f"{score}, {degrees}°" for score in ("PSNR", "Entropy in bits") for degrees in JOLTS_DEG)]
    rows = zip(variants, results, strict=True)
    return markdown(header, ([title, *(f"{value:.2f}" for value in values.flat)] for title, values in rows))


def _entropy(samples: Sequence[Sample], derainer: VideoDerainer) -> float:
    frames = [sample.rainy for sample in samples]
    height, width = frames[0].shape[:2]
    points = ((int(x * width), int(y * height)) for x, y in product(QUERIES, repeat=2))
    return fmean(derainer.attention(frames, len(frames) // 2, *point).biased_entropy for point in points)


def angle_table(clips: Sequence[PictureSet], derainer: VideoDerainer) -> str:
    def reported(samples: Sequence[Sample], path: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The turn and the velocity at each frame but the first."""
        frames = derainer.stream(sample.rainy for sample in shake.moved(samples, path))
        angles, velocities = np.array([(frame.angle_deg, frame.velocity_deg) for frame in frames]).T
        return np.diff(angles), velocities[1:]

    rows = []
    for clip in clips:
        samples, rest, shaky = list(clip), np.zeros((len(clip), 3)), shake.shaky(len(clip))
        # The footage's own roll is unknown, so what is reported without the shake stands in for it.
        cases = [("as filmed, shaken", samples, shaky, reported(samples, rest)[0])]
        if still := shake.frozen(samples):
            cases += [("still scene, shaken", still, shaky, np.zeros(1)), ("still scene", still, rest, np.zeros(1))]
        for title, footage, path, own in cases:
            (turns, velocities), truth = reported(footage, path), own + np.diff(path[:, 0])
            errors = (np.sqrt(np.mean(error**2)) for error in (turns - truth, velocities - np.abs(truth)))
            rows.append([clip.name, title, *(f"{error:.4f}°" for error in errors)])
    return markdown(["Clip", "Footage", "Angle", "Velocity"], rows)
