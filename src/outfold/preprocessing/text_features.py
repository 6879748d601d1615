"""Steps that derive features from text."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from outfold.data.dataset import Dataset
from outfold.data.table import Kind, Table
from outfold.plan import ops
from outfold.preprocessing.base import ColumnChange, ColumnStep, Drop
from outfold.preprocessing.option_validation import PositiveInt
from outfold.preprocessing.statistics import FactorizedColumn

# An abbreviation keeps its period, so that "Mr." does not match "Mrs.".
_WORD_PATTERN = re.compile(r"\w{2,4}\.(?= )|\w{2,}")
_MAX_DISTINCT_TEXTS = 20_000  # a word that is absent from this many texts is too rare to use
_MIN_DISTINCT_TEXTS, _MAX_CHARACTERS = 100, 1_000_000  # long texts have enough frequent words in a smaller sample


@dataclass(frozen=True)
class TextStep(ColumnStep, abstract=True):
    """Base class of steps on text columns.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    replace : bool, default False
        Whether to drop the source column.
    """

    replace: bool = False

    suits = (Kind.TEXT,)
    optional_kinds = (Kind.CATEGORY,)

    def select_columns(self, table: Table) -> list[str]:
        """Return the text columns of `table`, or by default its categorical columns if it has none."""
        return super().select_columns(table) or (table.get_names(Kind.CATEGORY) if self.columns is None else [])


@dataclass(frozen=True)
class TextStats(TextStep):
    """Add the length of each text, and its counts of words, digits and capital letters.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    replace : bool, default False
        Whether to drop the source column.
    statistics : sequence of str, default ("length", "words", "digits", "capitals")
        The statistics to add, from those of the default.
    """

    statistics: Sequence[ops.TextStatisticName] = ("length", "words", "digits", "capitals")

    def learn_column(self, dataset: Dataset, name: str) -> Iterable[ColumnChange]:
        for statistic in self.statistics:
            yield ops.TextStat(f"{name}_{statistic}", name, statistic)
        if self.replace:
            yield Drop(name)


@dataclass(frozen=True)
class Words(TextStep):
    """Add indicators for the words that split the rows most evenly, in short texts or dirty categories.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every column of a kind that the step supports.
    replace : bool, default False
        Whether to drop the source column.
    most : int, default 20
        The maximum number of words for each column.
    min_rows : int, default 5
        The minimum number of rows with the word, and of rows without it.
    min_texts : int, default 1
        The minimum number of distinct texts with the word.
    """

    most: PositiveInt = 20
    min_rows: PositiveInt = 5
    min_texts: PositiveInt = 1

    def learn_column(self, dataset: Dataset, name: str) -> Iterable[ColumnChange]:
        factorized = FactorizedColumn.from_values(dataset.table[name])
        text_count, character_count = len(factorized.keys), sum(len(str(text)) for text in factorized.keys)
        length_stride = min(character_count // _MAX_CHARACTERS, text_count // _MIN_DISTINCT_TEXTS)
        scanned_codes = range(1, factorized.code_count - 1, max(text_count // _MAX_DISTINCT_TEXTS, length_stride) + 1)
        codes_by_word: dict[str, list[int]] = defaultdict(list)
        for code in scanned_codes:
            for word in set(_WORD_PATTERN.findall(str(factorized.get_key(code)))):
                codes_by_word[word].append(code)
        counts = factorized.counts.tolist()
        total = sum(counts[code] for code in scanned_codes)
        # Words that occur in the same texts are equivalent, so only the longest is kept.
        word_by_codes = {
            tuple(codes_by_word[word]): word for word in sorted(codes_by_word, key=lambda word: (len(word), word))
        }
        row_counts = {word: sum(counts[code] for code in codes) for codes, word in word_by_codes.items()}
        row_counts = {
            word: row_count for word, row_count in row_counts.items() if len(codes_by_word[word]) >= self.min_texts
        }
        minority_counts = {word: min(row_count, total - row_count) for word, row_count in row_counts.items()}
        for word in sorted(minority_counts, key=lambda word: (-minority_counts[word], word))[: self.most]:
            if minority_counts[word] >= self.min_rows:
                yield ops.Contains(f"{name}_has_{word}", name, word)
        if self.replace:
            yield Drop(name)
