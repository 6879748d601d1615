"""Category matching: merging aliases in training, and mapping later values to the training categories."""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from outfold.data.float_precision import round_scalar_to_float32
from outfold.data.scalar_parsing import (
    UNIVERSAL_MISSING_TOKENS,
    compute_category_key,
    is_null_token,
    normalize_category,
    normalize_text,
    parse_boolean,
    parse_number,
)


def build_category_mapping(counts: Mapping[str, int], missing_tokens: Collection[str] = ()) -> dict[str, str | None]:
    """Map each text in `counts` to its canonical category, or to None if it denotes a missing value."""
    normalized = {text: normalize_category(text) for text in counts}
    totals: dict[str, int] = {}
    for text, name in normalized.items():
        if name and name not in missing_tokens and name not in UNIVERSAL_MISSING_TOKENS:
            totals[name] = totals.get(name, 0) + counts[text]
    non_numeric = [name for name in totals if not name.lstrip("-").isdigit()]
    if len(non_numeric) < len(totals) and all(map(is_null_token, non_numeric)):
        totals = {name: count for name, count in totals.items() if name not in non_numeric}  # `NA` among integer codes

    canonical_by_key: dict[str, str] = {}
    category_by_name = {}
    for name in sorted(totals, key=lambda name: (-totals[name], name)):
        key = normalize_text(name).removesuffix(".")
        canonical = canonical_by_key.setdefault(key, name)
        is_alias = canonical is not name and _is_case_variant(name, canonical, totals[name] / totals[canonical])
        category_by_name[name] = canonical if is_alias else name
        if key in ("true", "false"):
            category_by_name[name] = key
    return {text: category_by_name.get(name) for text, name in normalized.items()}


def _is_case_variant(name: str, canonical: str, frequency_ratio: float) -> bool:
    """Return whether `name` is an alias of `canonical`, as `MALE` is of `Male`.

    Short or alphanumeric codes, such as `a` and `A`, are aliases only if `frequency_ratio` is low.
    """
    if [*map(str.isupper, filter(str.isalpha, name))] == [*map(str.isupper, filter(str.isalpha, canonical))]:
        return True
    if name not in (name.lower(), name.upper(), name.title(), name.capitalize()):
        return canonical in (canonical.lower(), canonical.upper()) and " " in name
    is_word = sum(map(str.isalpha, name)) > 2 and (" " in name or not any(map(str.isdigit, name)))
    return is_word or normalize_text(name) in ("no", "ok") or frequency_ratio < 0.2


def _compute_float32_key(key: str) -> float | None:
    number = parse_number(key) if key.lstrip("-").replace(".", "", 1).isdecimal() else None
    rounded = None if number is None else round_scalar_to_float32(number)
    return None if rounded is None or rounded.is_integer() else rounded


def _build_unique_index[Key](pairs: Iterable[tuple[Key, str | None]]) -> dict[Key, str | None]:
    """Build a dictionary from `pairs`, in which a repeated key is ambiguous and maps to None."""
    index: dict[Key, str | None] = {}
    for key, category in pairs:
        index[key] = None if key in index else category
    return index


class Vocabulary:
    """Matches values from any source to the training categories."""

    def __init__(
        self, categories: Iterable[str], aliases: Mapping[str, str], missing_tokens: Iterable[str], has_missing: bool
    ) -> None:
        self.categories = tuple(categories)
        self.exact_matches: dict[str, str | None] = {"": None, **dict.fromkeys(missing_tokens), **aliases}
        self.exact_matches.update(zip(self.categories, self.categories, strict=True))
        # An unseen `NA` is missing if training had missing values, or only integer codes or booleans.
        self.is_na_missing = has_missing or all(
            category.isdigit() or parse_boolean(category) is not None for category in self.categories
        )

    def match_category(self, text: str, decimal_mark: str | None = ".") -> str | None:
        """Return the training category of `text`, None if it is missing, or the normalized `text` if it is unseen."""
        if text in self.exact_matches:
            return self.exact_matches[text]
        name = normalize_category(text)
        if name in self.exact_matches:
            return self.exact_matches[name]
        if name in UNIVERSAL_MISSING_TOKENS or not self.categories:
            return None if name in UNIVERSAL_MISSING_TOKENS else name
        key = compute_category_key(name, decimal_mark)
        category = self._categories_by_key.get(key) or self._categories_by_key.get(
            key.zfill(self._padded_width) if key.isdigit() else ""
        )
        category = category or self._categories_by_boolean.get(parse_boolean(key))
        if not category and self._categories_by_float32:
            category = self._categories_by_float32.get(_compute_float32_key(key))
        return category or (None if self.is_na_missing and is_null_token(name) else name)

    @cached_property
    def _categories_by_key(self) -> dict[str, str | None]:
        return _build_unique_index((compute_category_key(category), category) for category in self.categories)

    @cached_property
    def _categories_by_float32(self) -> dict[float | None, str | None]:
        """The fractional categories, keyed by their float32 value."""
        pairs = ((_compute_float32_key(key), category) for key, category in self._categories_by_key.items())
        return _build_unique_index(pair for pair in pairs if pair[0] is not None)

    @cached_property
    def _padded_width(self) -> int:
        """The common width of codes such as 02134, whose leading zeros a spreadsheet drops, or 0 if there is none."""
        widths = {len(category) if category.isdigit() else 0 for category in self.categories}
        return widths.pop() if len(widths) == 1 else 0

    @cached_property
    def _categories_by_boolean(self) -> dict[bool | None, str]:
        by_boolean = {parse_boolean(category): category for category in self.categories[:3]}
        return by_boolean if len(self.categories) == 2 and set(by_boolean) == {True, False} else {}
