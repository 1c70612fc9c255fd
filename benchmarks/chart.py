"""Plots quality against time, and the trade-off that the `texture` option controls."""

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter

MODEL_COLOR, PEER_COLOR = "#b03a2e", "#566573"
_LABEL_PLACEMENTS = {"dcadif-small": ((-6, 3), "right"), "Navier-Stokes": ((6, -5), "left")}
"""The offset and the alignment of labels that would overlap by default."""


def _plot_against_time(axes, summaries, metric):
    for summary in summaries:
        color = MODEL_COLOR if summary["method"].endswith("-small") else PEER_COLOR
        point = summary["ms"], summary[metric]
        axes.plot(*point, "o", color=color)
        name = summary["method"].removeprefix("OpenCV ")
        offset, alignment = _LABEL_PLACEMENTS.get(name, ((6, 3), "left"))
        axes.annotate(name, point, offset, textcoords="offset points", ha=alignment, color=color)
    axes.set(xscale="log", xlabel="ms at 256 px")
    axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    axes.margins(0.2, 0.1)


def draw_chart(summaries, summaries_by_texture, path):
    """Plots rows of `Evaluation.summary`: one for each method, and one for each `texture`."""
    figure = Figure((12, 3.8), layout="constrained")
    psnr_axes, lpips_axes, texture_axes = figure.subplots(1, 3)
    _plot_against_time(psnr_axes, summaries, "hole_psnr")
    _plot_against_time(lpips_axes, summaries, "lpips")
    psnr_axes.set(ylabel="hole PSNR, dB (higher is better)")
    lpips_axes.set(ylabel="LPIPS (lower is better)")
    points = {
        texture: (summary["hole_psnr"], summary["lpips"])
        for texture, summary in sorted(summaries_by_texture.items())
    }
    texture_axes.plot(*zip(*points.values(), strict=True), "o-", color=MODEL_COLOR)
    for texture, point in points.items():
        texture_axes.annotate(
            f"texture {texture:g}", point, (-6, 5), textcoords="offset points", ha="right"
        )
    texture_axes.set(xlabel="hole PSNR, dB", ylabel="LPIPS")
    texture_axes.margins(0.7, 0.1)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)
