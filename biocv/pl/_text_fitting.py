"""Shorten, wrap and hide text so that it fits the available space."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.axis import Axis
from matplotlib.backend_bases import RendererBase
from matplotlib.text import Text
from matplotlib.transforms import Bbox

MIN_FONT_SIZE = 5.0  # points; the smallest that journals commonly accept
CHARACTER_WIDTH, LINE_HEIGHT = 0.56, 1.2  # estimates, as multiples of the font size
MIN_LABEL_LENGTH = 6
WORD_PATTERN = r"[^\s,_-]+"


def sanitize_label(label: object, max_length: int = 36) -> str:
    r"""Format `label` as one line without mathtext, truncated in the middle to `max_length`.

    >>> print(sanitize_label("$x$"), sanitize_label("a very long name, part 2", 16))
    \$x\$ a very lo…part 2
    """
    return sanitize_labels([label], max_length)[0]


def sanitize_labels(labels: Iterable[object], max_length: int, n_lines: int = 1) -> list[str]:
    """Format `labels` without mathtext, in up to `n_lines` lines of `max_length` characters.

    Labels are truncated in the middle. If that makes two equal, the words that many of them share
    are omitted first, and the position of the truncation is varied.

    >>> sanitize_labels(["T cell, type CD4, memory", "T cell, type CD8, memory"], 14)
    ['T…CD4, memory', 'T…CD8, memory']
    """
    texts = ["".join(c if c.isprintable() else " " for c in str(label)) for label in labels]
    length = max(max_length, MIN_LABEL_LENGTH)
    # Long names often differ only at the end, so two fifths of the length go to it by default.
    tail_lengths = sorted(range(length - 2), key=lambda tail: abs(tail - 2 * length // 5))
    best = [_shorten_label(text, length, tail_lengths[0], n_lines) for text in texts]
    if len(set(best)) < len(set(texts)):
        reduced = _omit_common_words(texts, length * n_lines)
        for tail_length in tail_lengths:
            candidate = [_shorten_label(text, length, tail_length, n_lines) for text in reduced]
            best = max(best, candidate, key=lambda shortened: len(set(shortened)))
    return [text.replace("$", r"\$") for text in best]


def _omit_common_words(texts: list[str], max_length: int) -> list[str]:
    """Shorten `texts` towards `max_length` by the most frequent words that do not distinguish them.

    The first word of each is kept.

    >>> _omit_common_words(["CD4 naive T cell of lung", "CD8 naive T cell of skin"], 12)
    ['CD4…lung', 'CD8…skin']
    """
    word_lists = [tuple(re.findall(WORD_PATTERN, text)) for text in texts]
    counts = Counter(word for words in word_lists for word in dict.fromkeys(words))
    shortened, omitted, n_distinct = list(texts), set[str](), len(set(word_lists))
    for word in sorted(counts, key=lambda word: (-counts[word], len(word))):
        if counts[word] == 1 or max(map(len, shortened)) <= max_length:
            break
        remaining = [(*words[:1], *(w for w in words[1:] if w != word)) for words in word_lists]
        if len(set(remaining)) < n_distinct:
            continue
        word_lists = remaining
        omitted.add(word)
        for index, text in enumerate(texts):
            if len(shortened[index]) > max_length:
                text = re.sub(
                    WORD_PATTERN, lambda m: "…" if m.start() and m[0] in omitted else m[0], text
                )
                shortened[index] = re.sub(r"[\s,_-]*…[\s,_…-]*", "…", text)
    return shortened


def _wrap_label(text: str, line_length: int) -> list[str]:
    """Break `text` at spaces, and after the separators that names have in place of spaces."""
    wrapper = textwrap.TextWrapper(line_length)
    wrapper.wordsep_re = re.compile(r"(\s+|(?<=[-_/]))")
    return wrapper.wrap(text)


def _shorten_label(text: str, line_length: int, tail_length: int, n_lines: int) -> str:
    """Fill `n_lines` lines with `text`, and truncate the last before its `tail_length` suffix."""
    if len(text) <= line_length:
        return text
    lines = _wrap_label(text, line_length)[: n_lines - 1]
    for line in lines:
        text = text.lstrip().removeprefix(line.lstrip()).lstrip()
    if len(text) > line_length:
        text = f"{text[: line_length - tail_length - 1]}…{text[len(text) - tail_length :]}"
    return "\n".join([*lines, text]).rstrip("\n")


def estimate_max_length(width: float, font_size: float) -> int:
    """Estimate the number of characters of `font_size` that fit in `width` points."""
    return int(width / (CHARACTER_WIDTH * font_size))


class TextFitter:
    """Changes text at draw time. Each call first reverts its earlier change to the same text."""

    def __init__(self) -> None:
        self._wrapped: dict[Text, tuple[str, str]] = {}  # the original and the wrapped string
        self._hidden: set[Text] = set()
        self._shrunk: dict[Axis, tuple[float, float]] = {}  # the original and the reduced size

    def wrap(self, text: Text, max_pixels: float, renderer: RendererBase) -> None:
        """Break `text` at spaces so that no line is longer than `max_pixels`."""
        original, wrapped = self._wrapped.get(text, ("", ""))
        if text.get_text() != wrapped:
            original = text.get_text()
        if not original or re.search(r"(?<!\\)\$", original):  # a break would corrupt mathtext
            return
        text.set_text(original)
        dimension = int(text.get_rotation() % 180 == 90)
        while (length := Text.get_window_extent(text, renderer).size[dimension]) > max_pixels:
            longest = max(map(len, text.get_text().splitlines()))
            width = int(np.clip(longest * max_pixels / length, 1, max(longest - 1, 1)))
            lines = [
                textwrap.fill(line, width, break_long_words=False) for line in original.splitlines()
            ]
            text.set_text("\n".join(lines))
            if max(map(len, text.get_text().splitlines())) >= longest:
                break
        self._wrapped[text] = original, text.get_text()

    def fit_tick_labels(self, axis: Axis, renderer: RendererBase) -> None:
        """Reduce the font of overlapping tick labels, to `MIN_FONT_SIZE`, then hide some."""
        self._show([text for tick in axis.majorTicks for text in (tick.label1, tick.label2)])
        low, high = sorted(axis.get_view_interval())
        dimension, tolerance = int(axis is axis.axes.yaxis), 1e-9 * (high - low)
        labels = [
            label
            for label in axis.get_majorticklabels()
            if label.get_text()
            and low - tolerance <= label.get_position()[dimension] <= high + tolerance
        ]
        if len(labels) < 2:
            return
        size = float(labels[0].get_fontsize())
        if axis in self._shrunk and self._shrunk[axis][1] == size:
            size = self._shrunk.pop(axis)[0]
            axis.set_tick_params(labelsize=size)
        original_size, has_names = size, dimension == 1 or labels[0].get_rotation() != 0
        while True:
            boxes = [_measure_tick_label(label, dimension, renderer) for label in labels]
            intervals = np.sort([box.get_points()[:, dimension] for box in boxes], axis=0)
            lengths, distances = np.ptp(intervals, axis=1), np.diff(intervals.mean(axis=1))
            ratio = np.min(2 * distances / (lengths[1:] + lengths[:-1]))
            if ratio > 1:
                return
            # Numbers along x stay readable with fewer labels, whereas each row needs its name.
            if size <= MIN_FONT_SIZE or not (has_names or ratio > 0.8):
                break
            size = max(0.96 * ratio * size, MIN_FONT_SIZE)
            self._shrunk[axis] = original_size, size
            axis.set_tick_params(labelsize=size)
        if has_names:  # equal sizes give a regular selection
            size_pixels = np.max([box.size for box in boxes], axis=0)
            boxes = [box.padded(*(size_pixels - box.size) / 2) for box in boxes]
        order = sorted(range(len(labels)), key=lambda i: labels[i].get_fontweight() != "bold")
        self._hide_overlapping([labels[i] for i in order], [boxes[i] for i in order])

    def hide_overlapping(self, texts: Sequence[Text], renderer: RendererBase) -> None:
        """Hide each of `texts` that overlaps an earlier one."""
        self._show(texts)
        visible = [text for text in texts if text.get_visible()]
        self._hide_overlapping(visible, [text.get_window_extent(renderer) for text in visible])

    def _hide_overlapping(self, texts: Sequence[Text], boxes: Sequence[Bbox]) -> None:
        occupied: list[Bbox] = []
        for text, box in zip(texts, boxes, strict=True):
            if box.count_overlaps(occupied):
                text.set_visible(False)
                self._hidden.add(text)
            else:
                occupied.append(box)

    def _show(self, texts: Iterable[Text]) -> None:
        for text in self._hidden.intersection(texts):
            text.set_visible(True)
            self._hidden.remove(text)


def _measure_tick_label(label: Text, dimension: int, renderer: RendererBase) -> Bbox:
    """Return the box that `label` occupies along its axis, with a space if it is horizontal."""
    box = label.get_window_extent(renderer)
    font_pixels = float(label.get_fontsize()) * label.figure.dpi / 72
    if dimension == 1 or (angle := label.get_rotation()) == 90:
        return box
    if angle == 0:
        return box.padded(0.2 * font_pixels, 0)
    x = label.get_transform().transform(label.get_position())[0]
    half_width = 0.5 * font_pixels / abs(np.sin(np.radians(angle)))
    return Bbox([[x - half_width, 0], [x + half_width, 1]])
