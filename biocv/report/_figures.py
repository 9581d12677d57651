"""Render the static figures of the report with `pl`, as embedded SVG images."""

import threading
import warnings
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BytesIO
from typing import TYPE_CHECKING, Any

import matplotlib.style

from biocv import pl
from biocv.pl import NoPlotDataError, detach_from_pyplot, get_default_indices

if TYPE_CHECKING:
    from biocv.results import Validation

# Text is not converted to paths: that is smaller, faster, and lets the browser render any writing
# system. The fixed hash salt makes the output deterministic.
STYLE: list[Any] = ["default", {"svg.fonttype": "none", "svg.hashsalt": "biocv"}]
MAX_CROSSTAB_TERMS = 30  # with more, the dot plot replaces the contingency table
MAX_PLOTTED_CLUSTERS = 40  # in a figure with a row or a panel per cluster
MAX_RESOLUTION_PANELS = 3  # the later indices have an elbow or a plateau only over k
# These are resized to a phone's width, unless long labels have widened them. Other figures scroll.
RESIZABLE_FIGURES = ("stability", "silhouette")
MAX_RESIZABLE_INCHES, PHONE_WIDTH_INCHES = 5.7, 3.85
DPI = 170  # of dense scatter plots, which are rasterised within the SVG
PIXELS_PER_INCH = 96  # in CSS
_style_lock = threading.Lock()  # matplotlib's rcParams are shared by all threads


@dataclass(frozen=True)
class Image:
    """A figure as a `data:` URL, and its natural size in CSS pixels."""

    source: str
    width: int
    height: int
    description: str


@contextmanager
def use_report_style() -> Iterator[None]:
    """Override the user's matplotlib rcParams, including colours, while the report is rendered."""
    with _style_lock, matplotlib.style.context(STYLE):
        yield


def render_figures(result: Validation) -> dict[str, Any]:
    """Render every figure for which `result` has data, by name. `indices` maps to a list."""
    plots: dict[str, Callable[..., Any]] = {
        "silhouette": pl.silhouette,
        "stability": pl.stability,
        "profiles": pl.profiles,
        "annotate": pl.annotate,
        "enrichment": pl.enrichment,
        "consensus": pl.consensus_over_k,
        "permutation": pl.permutation,
        "transport": pl.transport,
        "matching": pl.matching,
        "crosscheck": pl.crosscheck,
    }
    # A dot plot suits hundreds of terms, and a contingency table a few types.
    has_many_terms = (
        result.annotation is not None and result.annotation.counts["n_terms"] > MAX_CROSSTAB_TERMS
    )
    del plots["annotate" if has_many_terms else "enrichment"]
    if len(result.best_clusters) > MAX_PLOTTED_CLUSTERS:  # the map and the dialog scale better
        for name in ("silhouette", "stability", "profiles", "transport", "matching"):
            del plots[name]
    indices = get_default_indices(result) if len(result.table) > 1 else []
    if "resolution" in result.table:
        indices = indices[:MAX_RESOLUTION_PANELS]
    images: dict[str, Any] = {}
    with detach_from_pyplot(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        for name, plot in plots.items():
            with suppress(NoPlotDataError):
                ax = plot(result)
                if name in RESIZABLE_FIGURES and ax.figure.get_figwidth() <= MAX_RESIZABLE_INCHES:
                    ax.figure.set_figwidth(PHONE_WIDTH_INCHES)
                images[name] = _render_image(ax)
        images["indices"] = [
            _render_image(pl.index_curves(result, index, legend=index == indices[0]))
            for index in indices
        ]
    return images


def _render_image(ax: Any) -> Image:
    figure, buffer = ax.figure, BytesIO()
    figure.savefig(buffer, format="svg", dpi=DPI, metadata={"Date": None})
    width, height = (round(PIXELS_PER_INCH * side) for side in figure.get_size_inches())
    source = f"data:image/svg+xml;base64,{b64encode(buffer.getvalue()).decode()}"
    return Image(
        source, width, height, f"{ax.get_ylabel()} by {ax.get_xlabel()}".removeprefix(" by ")
    )
