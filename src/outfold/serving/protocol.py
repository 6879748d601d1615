"""The limits, parameters and errors of the HTTP interface, and the decoding of a request."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf
from typing import Any

import msgspec

from outfold.data.limits import MAX_COLUMNS
from outfold.exceptions import OptionError, build_unknown_name_error

MAX_BODY_BYTES = 8 << 20
MAX_ROWS = 10_000
DIGEST_HEADER = "outfold-model-digest"

type JsonObject = dict[str, Any]

_DECODER = msgspec.json.Decoder(float_hook=float)  # an overflow gives infinity, so that its column can be named
_EXPECTED_BODY = "The body must be a JSON object or a list of objects, whose values are strings, numbers or null"


@dataclass(frozen=True)
class QueryParameter:
    """A keyword of `Model.predict_one` that a request can set."""

    value_type: type[int | float]
    limits: dict[str, int]  # as JSON Schema keywords
    example: Any
    description: str


QUERY_PARAMETERS = {
    "explain": QueryParameter(int, {"minimum": 0}, 3, "Add this many columns with the largest SHAP values."),
    "adverse": QueryParameter(
        int, {"minimum": 1}, 4, "Add up to this many adverse action reasons. It excludes `explain`."
    ),
    "interval": QueryParameter(
        float, {"exclusiveMinimum": 0, "exclusiveMaximum": 1}, 0.5, "Add a prediction interval with this coverage."
    ),
}


class RequestError(Exception):
    """A request is refused with `status`. `row` is the index of the invalid row, and `column` the invalid key."""

    def __init__(self, detail: str, status: int = 422, row: int | None = None, column: str | None = None) -> None:
        super().__init__(detail)
        self.status = status
        self.content = {"detail": detail if row is None else f"Row {row}: {detail}", "row": row, "column": column}


def parse_query(parameters: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """Return the query `parameters` as keywords of `Model.predict_one`, or raise OptionError."""
    options = {}
    for name, text in parameters:
        if name not in QUERY_PARAMETERS:
            raise build_unknown_name_error("query parameter", name[:40], QUERY_PARAMETERS)
        parameter = QUERY_PARAMETERS[name]
        try:
            options[name] = parameter.value_type(text)
        except ValueError:
            raise OptionError(f"`{name}=` must be a number such as {parameter.example}, not {text[:40]!r}.") from None
    return options


def decode_rows(body: bytes) -> tuple[list[JsonObject], bool]:
    """Return the rows in `body`, and whether it is a list. Raise RequestError if it has another structure."""
    try:
        content = _DECODER.decode(body)
    except RecursionError:
        raise RequestError(f"{_EXPECTED_BODY}. It is nested too deeply.") from None
    except ValueError as error:
        raise RequestError(f"{_EXPECTED_BODY}. {error}.") from None
    rows = content if type(content) is list else [content]
    if len(rows) > MAX_ROWS:
        raise RequestError(f"The request has {len(rows):,} rows, and the limit is {MAX_ROWS:,}.", 413)
    for index, row in enumerate(rows):
        _check_row(index, row)
    return rows, rows is content


def _check_row(index: int, row: object) -> None:
    if type(row) is not dict:
        raise RequestError(f"{_EXPECTED_BODY}.", row=index)
    if len(row) > MAX_COLUMNS:
        raise RequestError(f"It has {len(row):,} keys, and the limit is {MAX_COLUMNS:,}.", 413, index)
    for name, value in row.items():
        if type(value) in (list, dict) or value in (inf, -inf):
            raise RequestError(f"Column {name!r} must be a string, a finite number or null.", row=index, column=name)
