"""The feasible region of diversity and majority-vote accuracy (thesis section 3.3.3)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from biocv.classifiers._bounds import BOUND_TOLERANCE, get_vote_scores, make_equal_accuracies
from biocv.classifiers._count_distributions import (
    Accuracies,
    as_accuracies,
    compute_independent_counts,
    maximize_expectation,
)
from biocv.classifiers._diversity import evaluate_linear_measure
from biocv.core import check_choice, check_count, check_limit

AXES = ("diversity", "vote_accuracy")
MAX_CLASSIFIERS = 501


@dataclass(frozen=True, eq=False, repr=False)
class Region:
    """The convex polygon of the diversities and vote accuracies that can occur together.

    Attributes
    ----------
    vertices
        In anticlockwise order: `diversity` and `vote_accuracy`. There are two if one quantity
        determines the other.
    independent
        The point of independent classifiers.
    measure, accuracies
        The arguments of `feasible_region`.
    """

    vertices: pd.DataFrame
    independent: tuple[float, float]
    measure: str
    accuracies: NDArray

    def sweep(self, vary: str = "vote_accuracy", *, steps: int = 21) -> pd.DataFrame:
        """Step one quantity over its range, with the `lowest` and `highest` value of the other.

        Returns
        -------
        pandas.DataFrame
            A row per step: the quantity named by `vary`, `lowest` and `highest`.
        """
        check_choice("vary", vary, AXES)
        check_count("steps", steps, 2)
        x, y = self.vertices[vary].to_numpy(), self.vertices.drop(columns=vary).to_numpy()[:, 0]
        at = np.linspace(x.min(), x.max(), steps)[:, None]
        # Each step intersects the outline at a vertex or on an edge.
        with np.errstate(divide="ignore", invalid="ignore"):
            edge_fractions = (at - x) / (np.roll(x, -1) - x)
        edge_fractions = np.where(np.abs(at - x) <= BOUND_TOLERANCE, 0, edge_fractions)
        intersections = y + np.where(
            (edge_fractions >= 0) & (edge_fractions <= 1), edge_fractions, np.nan
        ) * (np.roll(y, -1) - y)
        return pd.DataFrame(
            {
                vary: at[:, 0],
                "lowest": np.nanmin(intersections, axis=1),
                "highest": np.nanmax(intersections, axis=1),
            }
        )

    def __repr__(self) -> str:
        return f"Region({self.measure}, {len(self.accuracies)} classifiers)\n{self.vertices}"


def feasible_region(accuracies: Accuracies, measure: str = "cunningham_e") -> Region:
    """Find every pair of diversity and majority-vote accuracy that the accuracies allow.

    Figure 3.2 of Narasimhamurthy (2006) shows single points of this region. A tie counts as half
    correct. The outline is exact: each edge is confirmed by a linear program that finds no feasible
    point beyond it.

    Parameters
    ----------
    accuracies, measure
        As for `diversity_bounds`.

    Returns
    -------
    Region
        The `vertices` of the polygon, and the point of `independent` classifiers.

    Examples
    --------
    >>> feasible_region([0.75, 0.75, 0.75])
    Region(cunningham_e, 3 classifiers)
       diversity  vote_accuracy
    0      0.000          0.750
    1      0.375          0.625
    2      0.750          1.000
    """
    p = as_accuracies(accuracies)
    check_limit("Classifiers", len(p), MAX_CLASSIFIERS, "Use majority_bounds and diversity_bounds.")
    projection = np.array(
        [evaluate_linear_measure(measure, p), get_vote_scores(len(p), "random")[0]]
    )

    def find_extreme_point(direction: NDArray) -> NDArray:
        return projection @ maximize_expectation(p, direction @ projection)

    outline = [
        find_extreme_point(np.array(direction)) for direction in ((-1, 0), (0, -1), (1, 0), (0, 1))
    ]
    edge = 0
    while edge < len(outline):
        start, end = outline[edge], outline[(edge + 1) % len(outline)]
        outward = _compute_normal(start, end)
        point = find_extreme_point(outward) if outward.any() else start
        if (point - start) @ outward > BOUND_TOLERANCE:
            outline.insert(edge + 1, point)
        else:
            edge += 1
    vertices = pd.DataFrame(_extract_vertices(outline), columns=AXES)
    return Region(
        vertices, tuple((projection @ compute_independent_counts(p)).tolist()), measure, p
    )


def _compute_normal(start: NDArray, end: NDArray) -> NDArray:
    """Return the right-hand unit normal of the edge from `start` to `end`; 0 if they coincide."""
    dx, dy = end - start
    length = np.hypot(dx, dy)
    return np.array([dy, -dx]) / length if length > BOUND_TOLERANCE else np.zeros(2)


def _extract_vertices(outline: list[NDArray]) -> list[NDArray]:
    """Remove the points of `outline` that are duplicates, or collinear between their neighbours."""
    vertices = list(outline)
    for i in reversed(range(len(vertices))):
        previous, point, following = vertices[i - 1], vertices[i], vertices[(i + 1) % len(vertices)]
        is_collinear = (
            abs((point - previous) @ _compute_normal(previous, following)) <= BOUND_TOLERANCE
        )
        is_duplicate = not (
            _compute_normal(previous, point).any() and _compute_normal(point, following).any()
        )
        if len(vertices) > 1 and (
            is_duplicate or (is_collinear and (point - previous) @ (following - point) > 0)
        ):
            del vertices[i]
    return vertices


def diversity_correlation(
    n_classifiers: int,
    measure: str = "cunningham_e",
    *,
    at: ArrayLike = (0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95),
    vary: str = "vote_accuracy",
    steps: int = 21,
) -> pd.DataFrame:
    """Correlate diversity with vote accuracy, as in Narasimhamurthy (2006), section 3.3.3.

    The thesis steps one quantity over its range and takes the other from whichever feasible
    solution its solver returns. Here that choice is explicit.

    Parameters
    ----------
    n_classifiers, measure
        The size of the ensemble, and a linear measure.
    at
        The accuracies to try, each shared by all classifiers.
    vary, steps
        `"vote_accuracy"` or `"diversity"`, and the number of its values.

    Returns
    -------
    pandas.DataFrame
        A row per accuracy, with Pearson's r when the other quantity is at its `lowest`, `middle` or
        `highest`. It is NaN where either quantity is constant, as `reason` says.

    Examples
    --------
    >>> diversity_correlation(3, at=[0.75])[["lowest", "highest"]].round(2)
              lowest  highest
    accuracy
    0.75        0.74      1.0
    """
    rows = {}
    for p in make_equal_accuracies(n_classifiers, at):
        table = feasible_region(p, measure).sweep(vary, steps=steps)
        table.insert(2, "middle", (table["lowest"] + table["highest"]) / 2)
        varying = table.loc[:, table.max() - table.min() > BOUND_TOLERANCE]
        rows[p[0]] = varying.corr().reindex(index=table.columns[1:], columns=[vary])[vary]
    result = pd.DataFrame(rows).T.round(12).rename_axis("accuracy")
    return result.assign(reason=np.where(result.isna().any(axis=1), "A quantity is constant.", ""))
