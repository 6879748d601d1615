"""SQL constructs that the value parsers share."""

type Cases = list[tuple[str, str]]  # the conditions and results of a CASE


def format_cases(cases: Cases, default: str) -> str:
    """Return a CASE with one line for each of `cases`, and the default result `default`."""
    is_nested = default.startswith("CASE\n")  # its branches continue this one, which limits nesting
    suffix = default.removeprefix("CASE") if is_nested else f"\n    ELSE {default} END"
    return "CASE" + "".join(f"\n    WHEN {condition} THEN {value}" for condition, value in cases) + suffix


def format_subquery(steps: list[str], result: str) -> str:
    """Return a scalar subquery for `result`. Each of `steps` is a select list over the previous one."""
    sources = ["", *(f" FROM step_{index}" for index in range(len(steps)))]
    tables = (f"step_{index} AS MATERIALIZED (SELECT {step}{sources[index]})" for index, step in enumerate(steps))
    return "(WITH\n      " + ",\n      ".join(tables) + f"\n      SELECT {result}{sources[-1]})"
