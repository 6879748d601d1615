"""Lowering of schema coercion: missing codes become missing values, and aliases become their categories."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta

import numpy as np

from outfold.converters.expressions import ExpressionNode, ExpressionType, build_call, build_case, sort_topologically
from outfold.converters.op_lowering import lower_op, mask_nonfinite
from outfold.data.date_parsing import MAX_SECONDS, parse_timestamp
from outfold.data.float_precision import restore_float64, round_scalar_to_float32, round_to_float32
from outfold.data.scalar_parsing import UNIVERSAL_MISSING_TOKENS
from outfold.data.schema import Column
from outfold.data.table import Kind
from outfold.model.model import Model
from outfold.model.tree_ensemble import FLOAT32_MAX
from outfold.plan.ops import Lookup, MissingCode
from outfold.plan.plan import Plan

# Matched in addition to a column's own aliases: how databases print booleans, and common missing tokens.
_COMMON_ALIASES = ("1", "0", "1.0", "0.0", "true", "false", "yes", "no", "na", "nan", "none", "null", "")


def lower_model_inputs(model: Model) -> dict[str, ExpressionNode]:
    """Return the coerced value of each column that `model` requires."""
    return lower_inputs([model.schema[name] for name in model.required_column_names], model.additive_model.plan)


def lower_inputs(columns: Iterable[Column], plan: Plan) -> dict[str, ExpressionNode]:
    """Return the coerced value of each of `columns`, in the form that the lookups of `plan` expect."""
    keys = collect_lookup_keys(plan)
    return {
        column.name: _lower_numeric_input(column, [key for key in keys[column.name] if not isinstance(key, str)])
        if column.kind in (Kind.NUMBER, Kind.DATE)
        else _lower_categorical_input(column, [key for key in keys[column.name] if isinstance(key, str)])
        for column in columns
    }


def collect_lookup_keys(plan: Plan) -> defaultdict[str, dict[float | str, None]]:
    """Return the distinct keys of the lookups in `plan`, in order, by source column."""
    keys = defaultdict[str, dict[float | str, None]](dict)
    for op in plan.ops:
        if isinstance(op, Lookup):
            keys[op.source].update(dict.fromkeys(op.keys))
    return keys


def has_integer_categories(column: Column) -> bool:
    """Return whether all categories of `column` are integers, so that a typed table holds it as numbers."""
    return bool(column.categories) and all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", text) for text in column.categories)


@lower_op.register
def _lower_missing_code(op: MissingCode, value: ExpressionNode) -> ExpressionNode:
    """Read the code from the input that `value` masks, since neither SQL nor ONNX has NaN payloads."""
    source = next(node for node in sort_topologically([value])[0] if node.operator == "input")
    cases = [(match, code) for code in source.data.special_codes for match in _match_code(source, code)]
    return build_case(cases, None).keep_where(value.is_missing())


def _match_code(source: ExpressionNode, code: float) -> list[ExpressionNode]:
    """Return the conditions under which the input `source` has the missing `code`."""
    if source.data.kind is Kind.DATE and code == MAX_SECONDS:
        return [mask_nonfinite(source) > MAX_SECONDS - 1]
    return list(map(source.equals, sorted({code, round_scalar_to_float32(code) if code % 1 else code})))


def _lower_numeric_input(column: Column, keys: list[float]) -> ExpressionNode:
    source = ExpressionNode("input", data=column)
    number = mask_nonfinite(source).mask_where(
        *(match for code in column.missing_codes for match in _match_code(source, code))
    )
    if column.is_float32:
        return _build_float32_rounding(number)
    aliases = _map_float32_aliases(column, keys) if column.is_float32 is False else {}
    return _replace_values(number, aliases)


def _replace_values[Value](node: ExpressionNode, replacements: dict[Value, Value]) -> ExpressionNode:
    """Return `node` with each key of `replacements` replaced by its value."""
    lookup = build_call("lookup", node, data=(replacements, None), dtype=node.dtype)
    return lookup.fill_missing(node) if replacements else node


def _build_float32_rounding(number: ExpressionNode) -> ExpressionNode:
    """Round `number` to 24 significant bits by Veltkamp's splitting, since SQLite has no float32 to cast to."""
    in_range = number.keep_where(abs(number) < FLOAT32_MAX)
    scaled = in_range * (2**29 + 1)
    return (scaled - (scaled - in_range)).fill_missing(number)


def _map_float32_aliases(column: Column, keys: list[float]) -> dict[float, float]:
    """Map the float32 form of each of the lookup `keys`, widened or printed, to the value that the model reads."""
    rounded_keys = round_to_float32(np.array(keys, np.float64))
    restored_keys = restore_float64(rounded_keys.astype(np.float64), column.high_precision_values).tolist()
    return {
        alias: restored
        for rounded, restored in zip(rounded_keys, restored_keys, strict=True)
        for alias in (float(rounded), float(str(rounded)))
        if alias != restored != float(rounded) and alias not in column.high_precision_values
    }


def _lower_categorical_input(column: Column, keys: list[str]) -> ExpressionNode:
    known_texts = {*column.vocabulary.exact_matches, *keys, *UNIVERSAL_MISSING_TOKENS, *_COMMON_ALIASES}
    aliases = sorted({alias for text in known_texts for alias in _generate_aliases(text.strip())})
    categories = {alias: column.vocabulary.match_category(alias) for alias in aliases}
    missing_tokens = [alias for alias, category in categories.items() if category is None]
    replacements = {alias: category for alias, category in categories.items() if category not in (None, alias)}
    value = ExpressionNode("input", data=column, dtype=ExpressionType.TEXT)
    is_missing = build_call("is_in", value, data=missing_tokens, dtype=ExpressionType.BOOLEAN)
    return _replace_values(value, replacements | _map_typed_aliases(column, known_texts)).mask_where(is_missing)


def _generate_aliases(text: str) -> tuple[str, ...]:
    """Return the forms of `text` in a typed column: another letter case, or an integer unpadded or as a float."""
    if text.removeprefix("-").isdecimal() and len(text) < 16:
        return text, str(int(text)), f"{int(text)}.0"
    return text, text.lower(), text.upper(), text.title()


def _map_typed_aliases(column: Column, known_texts: Collection[str]) -> dict[str, str]:
    """Map the text of each typed value, such as `17:45:00` for `17:45`, to its category if only one has that text."""
    candidates = defaultdict[str, set[str]](set)
    for text in sorted(known_texts):
        if (category := column.vocabulary.match_category(text)) is not None:
            for alias in _list_typed_aliases(text.strip()):
                candidates[alias].add(category)
    return {
        alias: matches.pop() for alias, matches in candidates.items() if len(matches) == 1 and alias not in known_texts
    }


def _list_typed_aliases(text: str) -> list[str]:
    """Return how a database prints `text` after loading it as a time, a float, a date or a timestamp."""
    if match := re.fullmatch(r"([0-9]{1,2})(:[0-9]{2})(:[0-9]{2})?", text):
        return [f"{match[1]:0>2}{match[2]}{match[3] or ':00'}"]
    if re.fullmatch(r"-?[0-9]*\.[0-9]+", text):
        return [repr(float(text))]
    if not re.match(r"[0-9]+[-/.][0-9]+[-/.][0-9]", text):
        return []
    timestamps = (parse_timestamp(text, day_first) for day_first in (True, False))
    datetimes = [datetime(1970, 1, 1) + timedelta(seconds=seconds) for seconds in timestamps if seconds is not None]
    return [str(value if ":" in text else value.date()) for value in datetimes]
