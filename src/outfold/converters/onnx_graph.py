"""The ONNX backend. Each column is a vector. A missing value is NaN in a numeric one, and "" in a string one."""

from collections.abc import Mapping
from itertools import batched
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from outfold.converters.expressions import ExpressionNode, ExpressionType, build_unsupported_error, sort_topologically
from outfold.converters.input_lowering import has_integer_categories
from outfold.converters.op_lowering import describe_op
from outfold.data.schema import Column
from outfold.data.table import Array, Kind
from outfold.model.mlp import MultilayerPerceptron
from outfold.model.tree_ensemble import FLOAT32_MAX, TreeEnsemble
from outfold.utils.version import __version__

_ML_DOMAIN = "ai.onnx.ml"
_OPSETS, _IR_VERSION = {"": 20, _ML_DOMAIN: 5}, 10
_ONNX_OPERATORS = {
    "abs": "Abs",
    "add": "Add",
    "divide": "Div",
    "equal": "Equal",
    "exp": "Exp",
    "floor": "Floor",
    "greatest": "Max",
    "less": "Less",
    "log": "Log",
    "multiply": "Mul",
    "power": "Pow",
    "sqrt": "Sqrt",
    "subtract": "Sub",
    "sum": "Sum",
}


def build_onnx_model(columns: list[Column], outputs: Mapping[str, ExpressionNode]) -> bytes:
    """Serialize the graph from `columns` to `outputs`. An output named like an input gets the suffix `_output`."""
    builder, tensor_names = _OnnxGraphBuilder(columns), dict[ExpressionNode, str]()
    for node in sort_topologically(outputs.values())[0]:
        tensor_names[node] = builder.add_expression(node, [tensor_names[argument] for argument in node.arguments])
    output_infos = [builder.add_output(name, tensor_names[node], node) for name, node in outputs.items()]
    input_infos = list(map(_build_input_info, columns))
    return helper.make_model(
        helper.make_graph(builder.nodes, "outfold", input_infos, output_infos, builder.initializers),
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="outfold",
        producer_version=__version__,
    ).SerializeToString()


def _build_input_info(column: Column) -> ValueInfoProto:
    if _is_string_input(column):
        return helper.make_tensor_value_info(column.name, TensorProto.STRING, ["rows"], "The empty string is missing.")
    description = "Seconds since 1970, in UTC if the data has a zone" if column.kind is Kind.DATE else "A number"
    return helper.make_tensor_value_info(column.name, TensorProto.DOUBLE, ["rows"], f"{description}. NaN is missing.")


def _is_string_input(column: Column) -> bool:
    return column.kind in (Kind.CATEGORY, Kind.TEXT) and not has_integer_categories(column)


def _get_element_type(node: ExpressionNode) -> int:
    if node.dtype is ExpressionType.OPAQUE:
        return _to_tensor(node.data).data_type
    return TensorProto.STRING if node.dtype is ExpressionType.TEXT else TensorProto.DOUBLE


def _to_tensor(values: Any, dtype: Any = None) -> TensorProto:
    is_text = isinstance(values, str) or (isinstance(values, list | tuple) and isinstance(values[0], str))
    return numpy_helper.from_array(np.array(values, object if is_text else dtype))


def _to_onnx_scalar(value: float | str | None, dtype: ExpressionType) -> float | str:
    if dtype is ExpressionType.TEXT:
        return value or ""
    return np.nan if value is None else float(value)


class _OnnxGraphBuilder:
    """Accumulates deduplicated nodes and initializers. Its methods take and return tensor names."""

    def __init__(self, columns: list[Column]) -> None:
        self.nodes: list[NodeProto] = []
        self.initializers: list[TensorProto] = []
        self._name_cache: dict[tuple[object, ...], str] = {}  # by serialized node or constant
        self._input_names = [column.name for column in columns]
        # More leading underscores than any input has, so that no generated name collides with one.
        self._name_prefix = "_" * (1 + max(len(name) - len(name.lstrip("_")) for name in self._input_names))

    def add_output(self, name: str, tensor: str, node: ExpressionNode) -> ValueInfoProto:
        """Expose `tensor`, the value of `node`, as the graph output `name`, and return its declaration."""
        name = f"{name}_output" if name in self._input_names else name
        self.nodes.append(helper.make_node("Identity", [self._broadcast_to_rows(tensor)], [name]))
        return helper.make_tensor_value_info(name, _get_element_type(node), ["rows"])

    def add_expression(self, node: ExpressionNode, arguments: list[str]) -> str:
        """Add the operator of `node`, applied to the tensors `arguments`."""
        match node.operator:
            case "unsupported" | "text_stat":
                raise build_unsupported_error("ONNX", describe_op(node.data))
            case "constant":
                return self._add_constant([_to_onnx_scalar(node.data, node.dtype)])
            case "input":
                return self._add_text_input(node.data) if node.dtype is ExpressionType.TEXT else node.data.name
            case "is_missing":
                return self._add_missing_check(arguments[0], node.arguments[0].dtype)
            case "coalesce":
                return self._add_node("Where", self._add_missing_check(arguments[0], node.dtype), *reversed(arguments))
            case "case":
                *cases, result = arguments
                for value, condition in batched(reversed(cases), 2, strict=True):
                    result = self._add_node("Where", condition, value, result)
                return result
            case "label":
                return self._add_gather(node.data, self._add_cast(arguments[0], TensorProto.INT64))
            case "is_in":
                return self._add_lookup(arguments[0], node.data, [True] * len(node.data) + [False])
            case "lookup":
                mapping, default = node.data
                values = [_to_onnx_scalar(value, node.dtype) for value in (*mapping.values(), default)]
                return self._add_lookup(arguments[0], list(mapping), values)
            case "contains":
                escaped = "".join(rf"\x{{{ord(character):x}}}" for character in node.data)
                return self._add_node("RegexFullMatch", arguments[0], pattern=f"(?s).*{escaped}.*")
            case "piecewise_linear":
                return self._add_piecewise_linear(arguments[0], *node.data)
            case "trees":
                return self._add_tree_ensemble(node.data, arguments)
            case "mlp":
                return self._add_mlp(node.data, arguments)
        return self._add_node(_ONNX_OPERATORS[node.operator], *arguments)

    def _add_constant(self, values: Any, dtype: Any = None) -> str:
        tensor = _to_tensor(values, dtype)
        if (key := (tensor.SerializeToString(),)) not in self._name_cache:
            self._name_cache[key] = tensor.name = f"{self._name_prefix}{len(self._name_cache)}"
            self.initializers.append(tensor)
        return self._name_cache[key]

    def _add_node(self, operator: str, *inputs: str, domain: str = "", output_count: int = 1, **attributes: Any) -> str:
        node = helper.make_node(operator, inputs, [], domain=domain, **attributes)
        if (key := (node.SerializeToString(), output_count)) not in self._name_cache:
            self._name_cache[key] = name = f"{self._name_prefix}{len(self._name_cache)}"
            node.output.extend([name, f"{name}_unused"][:output_count])
            self.nodes.append(node)
        return self._name_cache[key]

    def _add_cast(self, tensor: str, *element_types: int) -> str:
        """Cast `tensor` to each of `element_types` in turn."""
        for element_type in element_types:
            tensor = self._add_node("Cast", tensor, to=element_type)
        return tensor

    def _broadcast_to_rows(self, tensor: str) -> str:
        """Expand `tensor`, which may be a single constant, to one value per row."""
        return self._add_node("Expand", tensor, self._add_node("Shape", self._input_names[0]))

    def _stack_columns(self, tensors: list[str]) -> str:
        """Return the matrix whose columns are `tensors`."""
        axes = self._add_constant([1], np.int64)
        columns = (self._add_node("Unsqueeze", self._broadcast_to_rows(tensor), axes) for tensor in tensors)
        return self._add_node("Concat", *columns, axis=1)

    def _add_missing_check(self, tensor: str, dtype: ExpressionType) -> str:
        if dtype is ExpressionType.TEXT:
            return self._add_node("Equal", tensor, self._add_constant([""]))
        return self._add_node("IsNaN", tensor)

    def _add_gather(self, values: Any, indices: str) -> str:
        return self._add_node("Gather", self._add_constant(values), indices)

    def _add_lookup(self, tensor: str, keys: list[Any], values: list[Any]) -> str:
        """Map `tensor` from `keys` to `values`, whose extra last element is the default."""
        indices = self._add_node(
            "LabelEncoder",
            tensor,
            domain=_ML_DOMAIN,
            keys_tensor=_to_tensor(keys),
            values_tensor=_to_tensor(np.arange(len(keys)), np.int64),
            default_tensor=_to_tensor([len(keys)], np.int64),
        )
        return self._add_gather(values, indices)

    def _add_text_input(self, column: Column) -> str:
        """Read `column` as trimmed text. In a column of integer codes, any fraction is the unseen category "0.5"."""
        name, empty = column.name, self._add_constant([""])
        if not _is_string_input(column):
            is_integer = self._add_node("Equal", self._add_node("Floor", name), name)
            fallback = self._add_node("Where", self._add_node("IsNaN", name), empty, self._add_constant(["0.5"]))
            return self._add_node(
                "Where", is_integer, self._add_cast(name, TensorProto.INT64, TensorProto.STRING), fallback
            )
        # ONNX has no trim, but a split with maxsplit=0 strips both ends. It returns no part for a blank string.
        parts = self._add_node("StringSplit", name, output_count=2, maxsplit=0)
        padded = self._add_node("Concat", parts, self._stack_columns([empty]), axis=1)
        return self._add_node("Gather", padded, self._add_constant(0, np.int64), axis=1)

    def _add_piecewise_linear(self, x: str, edges: Array, values: Array, slopes: Array) -> str:
        """Find the segment of `x` by binary search. NaN fails every comparison, and the arithmetic propagates it."""
        bit_count = len(edges).bit_length()
        padded_edges = np.pad(edges, (1, 2**bit_count), constant_values=np.nan)
        index = self._add_constant([0], np.int64)
        for bit in reversed(range(bit_count)):
            candidate = self._add_node("Add", index, self._add_constant([2**bit], np.int64))
            is_past_edge = self._add_node("GreaterOrEqual", x, self._add_gather(padded_edges, candidate))
            index = self._add_node("Where", is_past_edge, candidate, index)
        offset = self._add_node("Sub", x, self._add_gather(np.append(edges[0], edges), index))
        increment = self._add_node("Mul", self._add_gather(slopes, index), offset)
        return self._add_node("Add", increment, self._add_gather(values, index))

    def _add_mlp(self, network: MultilayerPerceptron, inputs: list[str]) -> str:
        outputs = self._stack_columns(inputs)
        for depth, layer in enumerate(network.layers):
            activations = self._add_activation(network, outputs) if depth else outputs
            outputs = self._add_node("Gemm", activations, self._add_constant(layer[:-1]), self._add_constant(layer[-1]))
        return self._add_node("Squeeze", outputs, self._add_constant([1], np.int64))

    def _add_activation(self, network: MultilayerPerceptron, x: str) -> str:
        zero, half, one = (self._add_constant([value]) for value in (0.0, 0.5, 1.0))
        if network.activation == "relu":
            return self._add_node("Max", x, zero)
        gate = self._add_node("Add", self._add_node("Mul", x, half), half)
        return self._add_node("Mul", x, self._add_node("Min", self._add_node("Max", gate, zero), one))

    def _add_tree_ensemble(self, trees: TreeEnsemble, features: list[str]) -> str:
        """Sum `trees` in double precision, on `features` that are rounded to float32 as in training."""
        child_attributes = {}
        for branch, children in (("true", trees.left), ("false", trees.right)):
            child_attributes[f"nodes_{branch}nodeids"] = np.maximum(children, ~children).tolist()
            child_attributes[f"nodes_{branch}leafs"] = (children < 0).astype(int).tolist()
        sums = self._add_node(
            "TreeEnsemble",
            self._add_cast(self._stack_columns(features), TensorProto.FLOAT, TensorProto.DOUBLE),
            domain=_ML_DOMAIN,
            n_targets=1,
            tree_roots=trees.roots.tolist(),
            nodes_featureids=trees.feature.tolist(),
            nodes_modes=_to_tensor(np.zeros(len(trees.feature)), np.uint8),
            nodes_splits=_to_tensor(np.where(trees.threshold < FLOAT32_MAX, trees.threshold, np.inf), np.float64),
            nodes_missing_value_tracks_true=trees.missing_left.astype(int).tolist(),
            leaf_targetids=[0] * len(trees.leaf_value),
            leaf_weights=_to_tensor(trees.leaf_value, np.float64),
            **child_attributes,
        )
        return self._add_node("Squeeze", sums, self._add_constant([1], np.int64))
