"""Collects the scores of several methods on several sets, and prints them as the papers do: a row a method."""

from collections import defaultdict
from collections.abc import Hashable, Mapping

from derain_core.evaluation.scores import METRICS, Scores, mean, shown
from derain_core.media.text import markdown


class Comparison:
    def __init__(self) -> None:
        self._scores: dict[Hashable, dict[str, list[Scores]]] = defaultdict(lambda: defaultdict(list))

    def add(self, method: Hashable, set_name: str, scores: Scores) -> None:
        self._scores[method][set_name].append(scores)

    def table(self, rows: Mapping[str, Hashable]) -> str:
        """`rows` maps titles to methods. Every set counts alike in the means; of several, each one's PSNR follows."""
        means = [{name: mean(each) for name, each in self._scores[method].items()} for method in rows.values()]
        metrics = [metric for metric in METRICS if any(metric in scores for scores in means[0].values())]
        apart = [name for name, scores in means[0].items() if "psnr" in scores and len(means[0]) > 1]
        header = ["", *(METRICS[metric].title for metric in metrics), *(f"PSNR, {name}" for name in apart)]
        lines = (
            [title, *(shown(mean(sets.values()), m) for m in metrics), *(shown(sets[name], "psnr") for name in apart)]
            for title, sets in zip(rows, means, strict=True)
        )
        return markdown(header, lines)
