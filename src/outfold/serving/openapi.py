"""The OpenAPI document of a served model, derived from its columns and its outputs."""

from typing import Any

from outfold.data.limits import MAX_COLUMNS
from outfold.data.schema import SCORING_ROLES, Column
from outfold.data.table import Array, Kind
from outfold.exceptions import OptionError
from outfold.model.outputs import LabelArray, resolve_id_names
from outfold.serving.protocol import DIGEST_HEADER, MAX_BODY_BYTES, MAX_ROWS, QUERY_PARAMETERS, JsonObject
from outfold.serving.scoring import NEW_MISSING_VALUE, UNSEEN_CATEGORY, WARNINGS_KEY, ServedModel
from outfold.stats.drift import ColumnHistogram
from outfold.stats.value_counts import format_date

_SCALAR_SCHEMA = {"type": ["string", "number", "boolean", "null"]}
_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
_COLUMN_DESCRIPTIONS = {
    Kind.NUMBER: "A number. A string is parsed in the format of the training data.",
    Kind.DATE: "A date or a time, in ISO 8601 or in the format of the training data.",
    Kind.CATEGORY: "A category. One that did not occur in training is scored as unknown.",
    Kind.TEXT: "Free text.",
}
_WARNINGS_SCHEMA = {
    "description": "The values that did not occur in training. The key is absent if there are none.",
    "type": "array",
    "items": {
        "type": "object",
        "properties": {"kind": {"enum": [UNSEEN_CATEGORY, NEW_MISSING_VALUE]}, "column": {"type": "string"}},
    },
}
_ERROR_SCHEMA = {
    "type": "object",
    "properties": {
        "detail": {"type": "string"},
        "row": {"type": ["integer", "null"], "description": "The index of the invalid row, from 0."},
        "column": {"type": ["string", "null"]},
    },
    "required": ["detail", "row", "column"],
}
_HEALTH_SCHEMA = {"type": "object", "properties": {"status": {"const": "ok"}, "digest": {"type": "string"}}}


def build_openapi_document(served: ServedModel, root_path: str, has_api_key: bool) -> JsonObject:
    """Return the OpenAPI 3.1 document for `served`, in an application that is mounted at `root_path`."""
    options = _find_supported_options(served)
    error = {"$ref": "#/components/schemas/Error"}
    unauthorized = {"401": _describe_response("The API key is absent or wrong.", error)} if has_api_key else {}
    predict = {
        "operationId": "predict",
        "summary": "Score one row, or a list of rows.",
        "parameters": list(map(_describe_parameter, options)),
        "requestBody": {"required": True, "content": {"application/json": {"schema": _allow_list("Row")}}},
        "responses": {
            "200": _describe_response("A prediction for each row, in order.", _allow_list("Prediction")),
            "413": _describe_response(f"The request exceeds {MAX_BODY_BYTES >> 20} MiB or {MAX_ROWS:,} rows.", error),
            "422": _describe_response("The body, a value or a query parameter is invalid.", error),
            **unauthorized,
        },
    }
    health = {"200": _describe_response("The model is ready.", _HEALTH_SCHEMA)}
    metrics = {"200": _describe_response("Prometheus metrics.", {"type": "string"}, "text/plain"), **unauthorized}
    schemas = {
        "Row": _describe_row(served),
        "Prediction": _describe_prediction(served, options),
        "Error": _ERROR_SCHEMA,
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": f"outfold model of {served.model.target.name}", "version": served.digest},
        "servers": [{"url": root_path or "/"}],
        "paths": {
            "/predict": {"post": predict},
            "/health": {"get": {"operationId": "get_health", "responses": health, "security": []}},
            "/metrics": {"get": {"operationId": "get_metrics", "responses": metrics}},
        },
        "components": {"schemas": schemas, "securitySchemes": {"api_key": {"type": "http", "scheme": "bearer"}}},
        "security": [{"api_key": []}] if has_api_key else [],
    }


def _find_supported_options(served: ServedModel) -> dict[str, Any]:
    """Return an example value of each query parameter that the model accepts."""
    options = {}
    for name, parameter in QUERY_PARAMETERS.items():
        try:
            served.resolve_options(**{name: parameter.example})
        except OptionError:
            continue
        options[name] = parameter.example
    return options


def _describe_parameter(name: str) -> JsonObject:
    parameter = QUERY_PARAMETERS[name]
    schema = {"type": _JSON_TYPES[parameter.value_type], **parameter.limits}
    return {"name": name, "in": "query", "description": parameter.description, "schema": schema}


def _describe_response(description: str, schema: JsonObject, media_type: str = "application/json") -> JsonObject:
    header = {"description": "The SHA-256 digest of the model file.", "required": True, "schema": {"type": "string"}}
    return {"description": description, "headers": {DIGEST_HEADER: header}, "content": {media_type: {"schema": schema}}}


def _allow_list(schema_name: str) -> JsonObject:
    reference = {"$ref": f"#/components/schemas/{schema_name}"}
    return {"oneOf": [reference, {"type": "array", "items": reference, "maxItems": MAX_ROWS}]}


def _describe_row(served: ServedModel) -> JsonObject:
    histograms = served.model.reference_histograms.columns
    inputs = {column.name: _describe_column(column, histograms.get(column.name)) for column in served.columns}
    ids = {
        name: _SCALAR_SCHEMA | {"description": "An id, which is copied to the response."} for name in served.id_names
    }
    return {
        "type": "object",
        "description": "Pass null for a missing value. Other keys are ignored.",
        "properties": ids | inputs,
        "required": list(inputs),
        "additionalProperties": _SCALAR_SCHEMA,
        "maxProperties": MAX_COLUMNS,
    }


def _describe_column(column: Column, histogram: ColumnHistogram | None) -> JsonObject:
    """Describe `column`. Its examples come from `histogram`, which holds no rare or personal values."""
    schema: JsonObject = {
        "type": ["number" if column.kind is Kind.NUMBER else "string", "null"],
        "description": _COLUMN_DESCRIPTIONS[column.kind],
    }
    if column.role in SCORING_ROLES:
        return {"type": "number", "description": f"The {column.role}, which cannot be missing.", "examples": [1]}
    if histogram and histogram.categories:
        schema["examples"] = histogram.categories
    elif histogram and histogram.edges and column.kind is Kind.NUMBER:
        schema["examples"] = [histogram.edges[len(histogram.edges) // 2]]
    elif histogram and histogram.edges and column.kind is Kind.DATE:
        date = format_date(histogram.edges[len(histogram.edges) // 2])
        schema["examples"] = [f"{date}T00:00:00Z" if column.has_time_zone else date]
    return schema


def _describe_prediction(served: ServedModel, options: dict[str, Any]) -> JsonObject:
    outputs = served.predict_placeholder()
    required_names = list(outputs)
    for name, value in options.items():  # `adverse` follows `explain`, and adds null to the labels that they share
        outputs |= served.predict_placeholder(**{name: value})
    aliases = resolve_id_names(served.id_names, [*required_names, WARNINGS_KEY])
    properties = {name: _describe_output(values) for name, values in outputs.items()}
    return {
        "type": "object",
        "description": "Numbered keys continue up to the requested count.",
        "properties": properties | dict.fromkeys(aliases.values(), _SCALAR_SCHEMA) | {WARNINGS_KEY: _WARNINGS_SCHEMA},
        "required": required_names,
    }


def _describe_output(values: Array | LabelArray) -> JsonObject:
    if isinstance(values, LabelArray):
        return {"enum": list(dict.fromkeys(values.labels))}
    return {"type": [_JSON_TYPES[type(values.item())], "null"]}  # JSON has no NaN or infinity
