"""The branch arrays and factors that the NumPy and Numba implementations of TreeSHAP share."""

from typing import Any, NamedTuple

from outfold.data.table import Array


class BranchArrays(NamedTuple):
    """Node n has the left branch 2n and the right branch 2n + 1. The branch -1 leads to every root."""

    split_columns: Array
    thresholds: Array
    parent_branch: Array  # by node: the branch that leads to it
    same_feature_ancestor: Array  # by node: the nearest ancestor branch that splits on the same feature
    cover_fraction: Array  # by branch: the fraction of training rows that pass its feature's splits on the path
    value: Array  # by branch: its leaf's value, or 1 if it leads to a node


def compute_branch_factors(cover: Any, ancestor_cover: Any, t: Any) -> tuple[Any, Any, Any, Any]:
    """Return a branch's factors on the path product at the quadrature point `t`, then those on its derivative.

    Each pair is for a row that takes the branch, and for one that first diverges from its feature's splits there.
    """
    ancestor_factor, factor = ancestor_cover + t * (1 - ancestor_cover), cover + t * (1 - cover)
    ancestor_derivative = (1 - ancestor_cover) / ancestor_factor
    return (
        factor / ancestor_factor,
        cover * (1 - t) / ancestor_factor,
        (1 - cover) / factor - ancestor_derivative,
        -1 / (1 - t) - ancestor_derivative,
    )
