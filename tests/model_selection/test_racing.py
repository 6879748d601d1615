import numpy as np
import pytest
from scipy.stats import ttest_rel

from outfold.model_selection.racing import compute_paired_z_score, race_candidates


def run_synthetic_race(mean_losses, noise_scale, **options):
    def run_round(candidates, round_index):
        row_losses = np.random.default_rng(round_index).exponential(size=400)
        return [
            row_losses + np.random.default_rng([round_index, index]).normal(mean_losses[index], noise_scale, 400)
            for index in candidates
        ]

    return race_candidates(range(len(mean_losses)), run_round, max_rounds=5, **options)


def test_compute_paired_z_score_matches_paired_t_statistic():
    losses, reference = np.random.default_rng(0).normal(size=(2, 5000))
    assert compute_paired_z_score(losses, reference) == pytest.approx(ttest_rel(reference, losses).statistic, rel=1e-3)


def test_race_candidates_prunes_significantly_worse_candidates_after_one_round():
    results = run_synthetic_race([0.5, 0, 0.001, 0.9], 0.3)
    assert {result.candidate for result in results[:2]} == {1, 2}
    assert results[1].round_count > 1
    pruned = [(result.candidate, result.round_count, result.is_pruned) for result in results[2:]]
    assert pruned == [(0, 1, True), (3, 1, True)]


def test_race_candidates_stops_within_relative_tolerance():
    assert [result.round_count for result in run_synthetic_race([0, 0], 0)] == [5, 5]
    assert [result.round_count for result in run_synthetic_race([0, 0], 0, relative_tolerance=1e-4)] == [1, 1]


def test_race_candidates_divides_equal_candidates_by_reduction_factor():
    round_counts = [result.round_count for result in run_synthetic_race([0] * 32, 0, reduction_factor=2)]
    assert round_counts == [5] * 4 + [3] * 4 + [2] * 8 + [1] * 16
