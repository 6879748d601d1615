"""The training distribution of a score, which a model stores for `monitor` to compare with. It contains no rows."""

from dataclasses import dataclass

from outfold.stats.drift import ColumnHistogram, TableHistograms


@dataclass(frozen=True)
class ScoreReference:
    """The distribution of one class's probability, or of a regression's prediction per unit of exposure."""

    histogram: ColumnHistogram  # the deciles of the saved model's scores for its training rows
    out_of_fold_counts: tuple[int, ...]  # of the out-of-fold scores, in the same bins
    mean: float
    effects: dict[str, tuple[float, ...]]  # by input: its mean contribution in each bin of its histogram

    def matches_histograms(self, histograms: TableHistograms) -> bool:
        """Return whether both score samples have rows in the same bins, and `effects` has the bins of `histograms`."""
        bin_counts = {name: len(histogram.counts) for name, histogram in histograms.columns.items()}
        return (
            len(self.out_of_fold_counts) == len(self.histogram.counts)
            and min(self.out_of_fold_counts) >= 0
            and min(sum(self.out_of_fold_counts), sum(self.histogram.counts)) > 0
            and bin_counts == {name: len(effects) for name, effects in self.effects.items()}
        )
