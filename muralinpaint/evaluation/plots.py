"""Charts of scores and of training. They never touch pyplot's global state."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure


def _encode_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def _add_legend(owner: Any, handles: Sequence[Any], labels: Sequence[str], **layout: Any) -> None:
    # Labels are set afterwards, or "_name" would be omitted and "$5 or $6" typeset as math.
    legend = owner.legend(handles, ["label"] * len(handles), frameon=False, **layout)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label.encode(errors="replace").decode(), parse_math=False)


def plot_evaluation(
    title: str, scores: Sequence[str], summary: Sequence[Mapping[str, Any]]
) -> bytes:
    """Returns a PNG with a column for each score: means by damage band, and paired differences."""
    plotted = [name for name in scores if name.startswith("hole")] or scores
    methods = [record["method"] for record in summary if record["by"] == "all"]
    figure = Figure((max(7, 3.6 * len(plotted)), 7), layout="constrained")
    for name, (mean_axes, difference_axes) in zip(
        plotted, figure.subplots(2, len(plotted), squeeze=False).T, strict=True
    ):
        handles = []
        for index, method in enumerate(methods):
            records = [record for record in summary if record["method"] == method]
            bands = [
                record for record in records if record["by"] == "band" and record[name] is not None
            ]
            style = {"color": f"C{index}", "marker": "os^"[index // 10 % 3]}
            handles += mean_axes.plot(
                [band["group"] for band in bands], [band[name] for band in bands], **style
            )
            difference, margin = records[0][f"{name}_difference"], records[0][f"{name}_margin"]
            if difference is not None:
                difference_axes.errorbar(difference, -index, xerr=margin, capsize=4, **style)
        mean_axes.set(title=name.replace("_", " "), xlabel="damage, %")
        difference_axes.axvline(0, color="gray", linewidth=0.8)
        difference_axes.set(xlabel="difference from the first, 95% interval", yticks=[])
        difference_axes.locator_params("x", nbins=4)
    figure.suptitle(title, parse_math=False)
    _add_legend(figure, handles, methods, loc="outside lower center", ncols=3)
    return _encode_png(figure)


def plot_history(
    losses: Sequence[Mapping[str, float]], scores: Sequence[Mapping[str, float]]
) -> bytes:
    """Returns a PNG of a run's training losses and validation PSNRs, against the images seen."""
    figure = Figure((11, 4), layout="constrained")
    panels = (("training loss", losses, ""), ("validation, dB", scores, "psnr"))
    for axes, (title, entries, suffix) in zip(figure.subplots(1, 2), panels, strict=True):
        names = [name for name in entries[-1] if name.endswith(suffix) and name != "images"]
        images = [entry["images"] for entry in entries]
        lines = [axes.plot(images, [e[name] for e in entries], marker=".")[0] for name in names]
        axes.set(title=title, xlabel="images")
        _add_legend(axes, lines, names)
    return _encode_png(figure)
