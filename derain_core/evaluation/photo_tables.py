"""Our counterparts of UPID-EDM's ablations: Tables 3, 4, 6 and 7."""

from collections.abc import Collection, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from derain_core.batch import progress_bar
from derain_core.datasets.sets import PictureSet
from derain_core.errors import DerainError
from derain_core.evaluation.comparison import Comparison
from derain_core.evaluation.metrics import Scorer
from derain_core.evaluation.perceptual import embed_texts
from derain_core.media.text import markdown
from derain_core.photo import pyramid, sde
from derain_core.photo.energies import Critic, Prompts, whole_model
from derain_core.photo.estimate import TILE, Estimator
from derain_core.photo.guidance import Guide
from derain_core.photo.pipeline import GuideMaker, PhotoDerainer
from derain_core.photo.settings import SAMPLED_PIXELS, PhotoSettings
from derain_core.runtime import tiling, transfer

LAMBDAS = ((0, 0), (50, 0), (100, 0), (200, 0), (0, 0.5), (0, 1), (0, 2))  # the first is the paper's Figure 4
STARTS = (0.2, 0.4, 0.5, 0.6, 0.8)
TEXTS = ("rainy image", "clean image")
PLAIN, LEARNED = "plain texts", "learned prompts"


@dataclass(frozen=True)
class Method:
    """Rows that several tables share compare equal, and so are run once."""

    settings: PhotoSettings
    prompts: str = LEARNED
    noised_reference: bool = False


def _guide_maker(critic: Critic, noised_reference: bool) -> GuideMaker:
    """Eq. 10, as it is printed, compares with the noised original."""

    def guide(rainy: Tensor, rain: Tensor) -> Guide:
        if not noised_reference:
            return Guide(rainy, rain, critic)
        noised = sde.perturb(2 * rainy - 1, PhotoSettings.ts, torch.Generator(rainy.device).manual_seed(0))
        return Guide(rainy, rain, critic, noised / 2 + 0.5)

    return guide


def _layouts(base: PhotoSettings) -> dict[str, tuple[str, dict[str, Method]]]:
    """Each table's title and rows."""
    lambdas = (*LAMBDAS, (base.lambda1, base.lambda2))
    return {
        "3": (
            "the two energies",
            {f"λ1 = {a:g}, λ2 = {b:g}": Method(replace(base, lambda1=a, lambda2=b)) for a, b in lambdas},
        ),
        "4": ("texts against prompts", {prompts: Method(base, prompts) for prompts in (PLAIN, LEARNED)}),
        "6": ("starting time", {f"Ts = {ts:g}": Method(replace(base, ts=ts)) for ts in STARTS}),
        "7": ("the content energy's reference", {"x0": Method(base), "noised xt": Method(base, noised_reference=True)}),
    }


def photo_tables(
    sets: Sequence[PictureSet],
    settings: PhotoSettings,
    tables: Collection[str],
    metrics: Collection[str],
    device: str | None = None,
    weights: str | Path | None = None,
) -> Iterator[str]:
    """Yields Markdown. `tables` holds the paper's numbers, or "accuracy"; each varies one thing of `settings`."""
    if settings.preset == "fast":
        raise DerainError("the fast preset has no guidance to vary; choose guided or paper")
    if settings.preset == "paper" and "7" in tables:
        raise DerainError("the paper preset has one reference for its content energy; leave Table 7 out with --tables")
    derainer = PhotoDerainer(device, weights)
    prompts = {LEARNED: derainer.prompts}
    if "4" in tables or "accuracy" in tables:
        prompts[PLAIN] = deepcopy(derainer.prompts)
        prompts[PLAIN].embeddings.copy_(embed_texts(whole_model(), TEXTS))

    if layouts := {number: layout for number, layout in _layouts(settings).items() if number in tables}:
        fast = Method(replace(settings, preset="fast"))
        methods = dict.fromkeys([fast, *(method for _, rows in layouts.values() for method in rows.values())])
        scorer, comparison = Scorer(metrics, device), Comparison()
        with progress_bar(True, sum(map(len, sets)) * len(methods), "run") as bar:
            for name, sample in ((each.name, sample) for each in sets for sample in each):
                comparison.add("input", name, scorer(sample.rainy, sample))
                for method in methods:
                    guide = _guide_maker(Critic(derainer.encoder, prompts[method.prompts]), method.noised_reference)
                    comparison.add(method, name, scorer(derainer.run(sample.rainy, method.settings, guide), sample))
                    bar.update()
        for number, (title, rows) in layouts.items():
            yield f"### Table {number}: {title}\n\n{comparison.table({'input': 'input', 'fast preset': fast, **rows})}"
    if "accuracy" in tables:
        yield f"### Table 4: photos classed rightly\n\n{_accuracy(sets, derainer, prompts)}"


def _accuracy(sets: Sequence[PictureSet], derainer: PhotoDerainer, prompts: dict[str, Prompts]) -> str:
    """A set's inputs are rainy unless it is dry, and its references are clean."""
    right: dict[tuple[str, str], list[list[bool]]] = {}
    for each in sets:
        for sample in each:
            rainy = None if each.reference == "input" else sample.rainy
            for label, pixels in (("rainy", rainy), ("clean", sample.clean)):
                if pixels is not None:
                    said = _looks_rainy(pixels, derainer, [prompts[PLAIN], prompts[LEARNED]])
                    verdicts = [rain == (label == "rainy") for rain in said]
                    for group in (each.name, ""):
                        right.setdefault((group, label), []).append(verdicts)
    rows = (
        [group or "all", label, str(len(verdicts)), *(f"{share:.0%}" for share in np.mean(verdicts, 0))]
        for (group, label), verdicts in sorted(right.items(), key=lambda item: not item[0][0])
    )
    return markdown(["Set", "Class", "Photos", PLAIN, LEARNED], rows)


@torch.no_grad()
def _looks_rainy(pixels: np.ndarray, derainer: PhotoDerainer, choices: list[Prompts]) -> list[bool]:
    """The sampler's own judgement of the whole photo, by each pair of prompts."""
    picture = transfer.to_tensor(pixels, derainer.device)
    picture = pyramid.shrunk(picture, pyramid.factor_within(picture, SAMPLED_PIXELS))
    rain = Estimator(derainer.estimator, tiling.Budget(0, TILE)).rain(picture)
    return [float(Guide(picture, rain, Critic(derainer.encoder, prompts)).odds) > 0 for prompts in choices]
