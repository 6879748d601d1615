"""The table in `test=`: its typed rows, and the columns in which it differs from the training table."""

from contextlib import suppress

from outfold.audit.checks import list_key_columns
from outfold.data.coercion import coerce_table
from outfold.data.raw_table import RawTable
from outfold.data.schema import SCORING_ROLES, Schema
from outfold.data.table import Table
from outfold.exceptions import DataError, InputError, format_names
from outfold.findings import Finding
from outfold.io.readers import read_batches, read_table
from outfold.workflow.options import TableOptions


def read_test_table(options: TableOptions, schema: Schema) -> tuple[Schema, Table, list[Finding]]:
    """Return `schema` without the inputs that `options.test` lacks, that table typed by it, and findings."""
    raw_table = read_table(options.test, options.read_options)
    schema, findings = exclude_absent_inputs(schema, raw_table)
    names = [*schema.input_names, *schema.get_names_by_role(*SCORING_ROLES)]
    table, report = coerce_table(raw_table, [schema[name] for name in names])
    report.check_parse_rate()
    for name in list_key_columns(schema):  # ids and dropped columns show how the test table was split off
        with suppress(InputError):  # scoring does not need them, so they may be absent or unreadable
            key = coerce_table(raw_table, [schema[name]])[0]
            table = Table({**table.columns, **key.columns}, {**table.kinds, **key.kinds}, table.row_count)
    return schema, table, findings + report.to_findings()


def exclude_absent_inputs(schema: Schema, test_table: RawTable) -> tuple[Schema, list[Finding]]:
    """Return `schema` without the inputs that `test_table` lacks, and a finding if there are any."""
    names = [name for name in schema.input_names if test_table.find_column_name(name) is None]
    if not names:
        return schema, []
    if names == schema.input_names:
        raise DataError(f"The test table lacks all of the input columns, such as {format_names(names, 3)}.")
    finding = Finding("absent_from_test", tuple(names), f"The test table lacks {format_names(names)}.", "Excluded.")
    return schema.exclude_inputs(set(names)), [finding]


def list_test_only_ids(raw_table: RawTable, options: TableOptions) -> list[str]:
    """Return the names in `options.id` that the test table has and the training table `raw_table` lacks."""
    names = [name for name in options.id if raw_table.find_column_name(name) is None]
    if not names or options.test is None:
        return []
    return list(filter(next(read_batches(options.test, options.read_options, 1)).find_column_name, names))
