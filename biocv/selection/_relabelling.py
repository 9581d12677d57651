"""Derive new labels from existing ones by merging clusters."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from biocv.core import Codes, InputError, build_merge_mapping, remap_codes


def merge_clusters(
    codes: Codes, labels: pd.Index, groups: Iterable[Sequence[int]], key: str
) -> tuple[pd.Categorical, dict[str, list[str]]]:
    """Merge each of `groups`. Return the labels, and the original labels of each merged one."""
    merged_codes = build_merge_mapping(len(labels), groups)
    members = [labels[merged_codes == code].tolist() for code in np.unique(merged_codes)]
    names = pd.Index(["+".join(parts) for parts in members])
    if not names.is_unique:
        raise InputError(
            f"`key={key!r}` has a cluster {names[names.duplicated()][0]!r} already, which is also "
            "the label of a merged cluster. Rename it first."
        )
    merged = {name: parts for name, parts in zip(names, members, strict=True) if len(parts) > 1}
    return pd.Categorical.from_codes(remap_codes(codes, merged_codes), names), merged
