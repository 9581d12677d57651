"""Migrate records of earlier formats to the current format, without modifying `uns`."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from biocv.anndata_io._storage._records import (
    COMPOSITION_COLUMNS,
    MAP_COLUMNS,
    create_snapshot,
    encode_table,
)
from biocv.hierarchy import create_empty_hierarchy
from biocv.selection import sample_map_points
from biocv.stability import Perturbation

FORMAT_1_CAUTION = (
    "This result was stored before biocv tested boundaries. It has no grades or populations, and "
    "its structure and trust follow the earlier rule. Run validate again for those."
)
DEFAULT_PARAMS: dict[str, dict[str, Any]] = {
    "Annotation": {"named_by": "enrichment", "source": "", "min_size": None, "max_size": None},
    "Boundary": {"test": None},
    "Validation": {
        "alpha": None,
        "test": None,
        "lacks_samples": False,
        "held_out": "objects",
        "tests_modules": False,
        **vars(Perturbation()),
        "refined": None,
        "covariates": None,
        "title": "",
        "scanpy_steps": [],
        "spaces": {},
        "cautions": [],
        "stored": [],
        "describes": "",
    },
}
DEFAULT_CHANGE_COUNTS = dict.fromkeys(["merged", "twins", "rare", "split", "left_out"], 0)


def migrate_record(key: str, record: Mapping[str, Any]) -> Mapping[str, Any]:
    """Apply every migration after the record's `format_version`."""
    if record["format_version"] < 4 and "validation" in record:  # nested in a `Relabelling`
        record = {**record, "validation": _migrate_nested_validation(record)}
    if record["format_version"] == 1:
        record = _add_snapshot(key, _add_grades(_add_shares(record))) | {"format_version": 2}
    if record["format_version"] == 2:
        record = {**_add_map(record), "format_version": 3}
    if record["format_version"] == 3:
        record = {**_add_hierarchy(_add_default_params(record)), "format_version": 4}
    return record


def _migrate_nested_validation(record: Mapping[str, Any]) -> Mapping[str, Any]:
    validation = record["validation"]
    if record["format_version"] == 2:
        validation = _add_map(validation)
    return _add_hierarchy(_add_default_params(validation))


def _add_hierarchy(record: Mapping[str, Any]) -> Mapping[str, Any]:
    """Add format 4's `hierarchy`, without nodes, and the missing leaf of each observation."""
    if record["kind"] != "Validation":
        return record
    objects = record["objects"]
    return {
        **record,
        "clusters": encode_table(_add_causes(record["clusters"].reset_index(drop=True))),
        "hierarchy": encode_table(create_empty_hierarchy().assign(markers=None)),
        "objects": objects.assign(fine=pd.Categorical([None] * len(objects), pd.Index([], "str"))),
    }


def _add_causes(clusters: pd.DataFrame) -> pd.DataFrame:
    """Add format 4's `cause`, as far as the earlier columns imply it, without evidence."""
    grades = clusters["grade"].astype(object)
    causes = grades.where(grades.isin(["unsupported", "untested"]), "unstable")
    causes = causes.mask(clusters["recovery"].isna() & (causes == "unstable"), "untested")
    if "confounded" in clusters:
        causes = causes.mask(clusters["confounded"].eq(True), "batch")
    return clusters.assign(
        cause=causes.where(clusters["trusted"].eq(False), None), evidence=None, advice=None
    )


def _add_default_params(record: Mapping[str, Any]) -> Mapping[str, Any]:
    """Add the keys of the typed `params` that earlier formats omitted."""
    if "annotation" in record:
        record = {**record, "annotation": _add_default_params(record["annotation"])}
    if record["kind"] not in DEFAULT_PARAMS:
        return record
    fields = json.loads(record["fields"])
    noun = "genes" if fields["axis"] == "var" else "cells"
    params = fields["params"] = {"noun": noun} | DEFAULT_PARAMS[record["kind"]] | fields["params"]
    if params.get("refined"):
        params["refined"] = DEFAULT_CHANGE_COUNTS | params["refined"]
    return {**record, "fields": json.dumps(fields)}


def _add_map(record: Mapping[str, Any]) -> Mapping[str, Any]:
    """Add format 3's embedding plot tables, from the best candidate's labels in format 2."""
    if record["kind"] != "Validation":
        return record
    fields, objects, clusters = json.loads(record["fields"]), record["objects"], record["clusters"]
    fields["params"]["map"] = fields["params"]["embedding"]
    best_clusters = pd.Index(clusters.loc[clusters["candidate"] == fields["best"], "cluster"])
    codes = best_clusters.astype(object).get_indexer(objects["cluster"].astype(object))
    points = sample_map_points(objects[["x", "y"]].to_numpy(), codes, seed=0)
    labels = np.full((len(points), len(record["table"])), -1, dtype=np.int16)
    labels[:, record["table"].index.get_loc(fields["best"])] = codes[points["row"]]
    return {
        **record,
        "fields": json.dumps(fields),
        "map_points": points,
        "map_labels": labels,
        "map_groups": encode_table(pd.DataFrame(columns=MAP_COLUMNS)),
        "composition": encode_table(pd.DataFrame(columns=COMPOSITION_COLUMNS)),
        "overlaps": record["tree"].iloc[:0],
    }


def _add_grades(record: Mapping[str, Any]) -> Mapping[str, Any]:
    """Add format 2's cluster and boundary grades, as `"untested"`."""
    if record["kind"] != "Validation":
        return record
    fields = json.loads(record["fields"])
    fields["params"]["cautions"] = [*fields["params"].get("cautions", []), FORMAT_1_CAUTION]
    objects = record["objects"]
    return {name: value for name, value in record.items() if name != "splits"} | {
        "fields": json.dumps(fields),
        "clusters": encode_table(
            record["clusters"].assign(population=None, grade="untested", weakest_with=None)
        ),
        "boundaries": encode_table(
            record["splits"].assign(grade="untested", p_gap=np.nan, p_difference=np.nan)
        ),
        "objects": encode_table(objects.assign(population=None)),
    }


def _add_shares(record: Mapping[str, Any]) -> Mapping[str, Any]:
    """Add format 2's `share` and `mixed` columns to an annotation."""
    if "annotation" in record:
        return {**record, "annotation": _add_shares(record["annotation"])}
    if record["kind"] != "Annotation":
        return record
    clusters = record["clusters"]
    shares = clusters["overlap"] / clusters["n_compared"]
    return {**record, "clusters": clusters.assign(share=shares, mixed=False)}


def _add_snapshot(key: str, record: Mapping[str, Any]) -> dict[str, Any]:
    """Replace format 1's digests with a snapshot of the labels in its `objects` table.

    Format 1 did not record the call, so no later call counts as a rerun and replaces the record.
    """
    fields = json.loads(record["fields"])
    subject, objects = fields.get("best", fields.get("key")), record.get("objects")
    out = fields["params"].get("out") or key.removesuffix(f"_{record['axis']}")
    manifest = [
        (subject, "copy", name) if "best" in fields and name == out else (name, role, name)
        for name, role, _ in record["manifest"]
    ]
    names, labels = (pd.Index([]), None) if objects is None else (objects.index, objects["cluster"])
    copies = [labels if linked == subject else None for linked, _, _ in manifest]
    return {name: value for name, value in record.items() if name != "objects_digest"} | {
        "out": out,
        "call": "",
        "serial": int(key == out),
        "manifest": np.array(manifest, dtype=object).reshape(-1, 3),
        "snapshot": create_snapshot(names, None, copies),
    }
