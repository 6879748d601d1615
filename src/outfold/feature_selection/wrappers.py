"""Wrapper methods, which search over subsets: exhaustive, forward and backward."""

from collections.abc import Iterable, Sequence
from itertools import chain, combinations
from math import comb

from outfold.exceptions import build_unknown_name_error
from outfold.feature_selection.evaluator import SubsetEvaluator, SubsetScore
from outfold.feature_selection.fold import ColumnIndices
from outfold.feature_selection.result import IndexSelection, SearchNode, build_candidate_score
from outfold.feature_selection.sequential import SequentialSearch
from outfold.feature_selection.stopping_rules import (
    has_degraded,
    is_significant_improvement,
    select_by_one_standard_error,
)


def select_exhaustive(evaluator: SubsetEvaluator) -> IndexSelection:
    """Race every subset of size `k`, or of every size if `k` is None."""
    k, column_count = evaluator.config.k, len(evaluator.all_columns)
    evaluator.check_search_cost(comb(column_count, k) if k else 2**column_count - 1, "floating-forward, or lower `k=`")
    nodes, all_scores = list[SearchNode](), list[SubsetScore]()
    for size in [k] if k else range(1, column_count + 1):
        evaluator.progress(f"Racing {comb(column_count, size):,} subsets of {size}", (size - 1) / column_count)
        scores = evaluator.race_subsets(list(combinations(evaluator.all_columns, size)))
        nodes.append(SearchNode(scores[0].columns, "subset", [build_candidate_score(evaluator, s) for s in scores]))
        all_scores += scores
    best = nodes[0].columns if k else select_by_one_standard_error(evaluator, nodes)
    return IndexSelection(best, list(dict.fromkeys(chain(best, *(score.columns for score in all_scores)))), nodes)


def select_forward(evaluator: SubsetEvaluator) -> IndexSelection:
    """Add the best column at each step, up to `k` columns or until the improvement is not significant."""
    k, column_count, search = evaluator.config.k, len(evaluator.all_columns), SequentialSearch(evaluator)
    start = selected = _resolve_start_columns(evaluator)
    if not search.can_screen_additions:
        candidate_counts = range(column_count - (k or min(column_count, 10)), column_count - len(start) + 1)
        evaluator.check_search_cost(sum(candidate_counts), "mrmr or rfe")
    nodes, ranking = [SearchNode(start, "start")] if start else [], list[int]()
    while len(selected) < (k or column_count):
        evaluator.progress(f"Adding column {len(selected) + 1}", len(selected) / (k or column_count))
        node, ranking = search.add_column(selected, _exclude_columns(evaluator.all_columns, selected))
        if k is None and not is_significant_improvement(evaluator, node.columns, selected):
            break
        nodes.append(node)
        selected = node.columns
        while evaluator.config.is_floating and len(selected) > max(2, len(start) + 1):
            removable = _exclude_columns(selected, (*start, ranking[0]))
            node, _ = search.remove_columns(selected, removable, len(selected) - 1)
            if not _is_best_of_size(evaluator, node, nodes):
                break
            nodes.append(node)
            selected = node.columns
    best = _find_best_of_size(evaluator, selected, nodes)
    return _build_selection(best, nodes, [*selected, *ranking, *evaluator.all_columns])


def select_backward(evaluator: SubsetEvaluator) -> IndexSelection:
    """Remove the least useful columns at each step, down to `k` columns or until the score degrades."""
    k, search, selected = evaluator.config.k, SequentialSearch(evaluator), evaluator.all_columns
    if evaluator.config.exact:
        evaluator.check_search_cost(sum(range((k or 1) + 1, len(selected) + 1)), "rfe, or omit `exact=True`")
    nodes, worst_first = [SearchNode(selected, "start")], list(selected[::-1])
    while len(selected) > (k or 1) and (k or not has_degraded(evaluator, nodes)):
        evaluator.progress(f"{len(selected):,} columns left", 1 - len(selected) / len(evaluator.all_columns))
        node, ranking = search.remove_columns(selected, list(selected), k or 1)
        restorable = _exclude_columns(evaluator.all_columns, selected)  # excludes the columns that this step removes
        worst_first = _exclude_columns(worst_first, selected) + ranking
        nodes.append(node)
        selected = node.columns
        while evaluator.config.is_floating and restorable and _get_subsets_of_size(nodes, len(selected) + 1):
            node, _ = search.add_column(selected, restorable)
            if not _is_best_of_size(evaluator, node, nodes):
                break
            nodes.append(node)
            selected, restorable = node.columns, _exclude_columns(restorable, node.columns)
    best = _find_best_of_size(evaluator, selected, nodes) if k else select_by_one_standard_error(evaluator, nodes)
    return _build_selection(best, nodes, worst_first[::-1])


def _resolve_start_columns(evaluator: SubsetEvaluator) -> ColumnIndices:
    names = evaluator.table.get_names()
    for name in evaluator.config.start_columns:
        if name not in names:
            raise build_unknown_name_error("input column", name, names)
    return tuple(map(names.index, evaluator.config.start_columns))


def _exclude_columns(columns: Iterable[int], excluded: Iterable[int]) -> list[int]:
    excluded = set(excluded)
    return [column for column in columns if column not in excluded]


def _get_subsets_of_size(nodes: Sequence[SearchNode], size: int) -> list[ColumnIndices]:
    return [node.columns for node in nodes if len(node.columns) == size]


def _is_best_of_size(evaluator: SubsetEvaluator, node: SearchNode, nodes: Sequence[SearchNode]) -> bool:
    """Return whether `node` is better than all `nodes` of its size. Requiring this makes a floating search end."""
    score, *others = evaluator.evaluate_subsets([node.columns, *_get_subsets_of_size(nodes, len(node.columns))])
    return all(score.mean_loss < other.mean_loss for other in others)


def _find_best_of_size(
    evaluator: SubsetEvaluator, selected: ColumnIndices, nodes: Sequence[SearchNode]
) -> ColumnIndices:
    """Return the best of `nodes` with the size of `selected`, which in a floating search may be an earlier one."""
    subsets = _get_subsets_of_size(nodes, len(selected))
    if len(subsets) < 2:
        return selected
    return min(evaluator.evaluate_subsets(subsets), key=lambda score: score.mean_loss).columns


def _build_selection(best: ColumnIndices, nodes: list[SearchNode], ranking: Sequence[int]) -> IndexSelection:
    """Return the selection of `best`, whose columns lead `ranking` and at whose node the path ends."""
    node_count = next((index + 1 for index, node in enumerate(nodes) if set(node.columns) == set(best)), len(nodes))
    ranking = sorted(dict.fromkeys(ranking), key=lambda column: column not in best)
    return IndexSelection(ranking[: len(best)], ranking, nodes[:node_count])
