"""The number and date formats, as data that the column parser, the scalar parser and the SQL export all interpret.

Patterns apply to lowercase text, and use only the syntax that Python, Polars, DuckDB and PostgreSQL share.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from outfold.exceptions import OptionError

_CURRENCY_SYMBOLS = {
    "usd": "$ us$",
    "eur": "€",
    "gbp": "£",
    "jpy": "¥ 円",
    "cny": "元",
    "krw": "₩ 원",
    "rub": "₽ руб руб.",
    "inr": "₹",
    "try": "₺",
    "ils": "₪",
    "thb": "฿",
    "aud": "a$",
    "cad": "c$",
    "brl": "r$",
    "pln": "zł",
    "kr": "kr.",
    "chf": "",
    "sek": "",
    "nok": "",
    "dkk": "",
    "czk": "",
    "mxn": "",
    "sgd": "",
    "hkd": "",
    "zar": "",
}
CURRENCY_BY_SYMBOL = {symbol: code for code, text in _CURRENCY_SYMBOLS.items() for symbol in (code, *text.split())}
CURRENCY_PATTERN = "|".join(map(re.escape, sorted(CURRENCY_BY_SYMBOL, key=len, reverse=True)))

# A layout is a number with `#` for its digits and `$` for any currency. One with `-` or `(` is negative.
_SIGN_LAYOUTS = ("#", "+#", "-#", "#-", "(#)")
NUMBER_LAYOUTS = frozenset(_SIGN_LAYOUTS).union(
    f"{layout[:index]}${layout[index:]}" for layout in _SIGN_LAYOUTS for index in range(len(layout) + 1)
)
PERCENT_LAYOUTS = frozenset(layout.replace("#", "#%") for layout in _SIGN_LAYOUTS) | {"(#)%", "#-%"}
ZERO_LAYOUTS = ("$-", "-$")  # how an accounting format shows 0
CREDIT_POSITIVE_FORMAT = "#CR;#DR"
_DEFAULT_NUMBER_FORMATS = ("#DR;#CR", "#+")
_DIGITS_PLACEHOLDER_PATTERN = r"(#(?:[#0.,]*[#0])?)"


class Affixes(NamedTuple):
    """Text around a number, which is replaced by `sign` before the number is parsed."""

    prefix: str
    suffix: str
    sign: str


@lru_cache(256)
def list_affixes(number_format: str = "") -> tuple[Affixes, ...]:
    """Return the affixes of `number_format`, which is `positive` or `positive;negative`, and then the default ones."""
    affixes = []
    for sections in filter(None, (number_format, *_DEFAULT_NUMBER_FORMATS)):
        found = []
        for section, sign in zip(sections.lower().split(";", 1), ("", "-"), strict=False):
            if len(parts := re.split(_DIGITS_PLACEHOLDER_PATTERN, section)) != 3:
                raise OptionError(f"The number format {number_format!r} needs one # in each section, as in '#;# DR'.")
            found.append(Affixes(parts[0].strip(), parts[2].strip(), sign))
        affixes += sorted(found, key=lambda affix: -len(affix.prefix + affix.suffix))
    return tuple(affix for affix in affixes if affix.prefix or affix.suffix)


def find_format_decimal_mark(number_format: str) -> str | None:
    """Return the decimal mark that `number_format` shows, as `#,##` and `#.##0` show a comma, or None."""
    if not (match := re.search(r"([.,])([#0]+)(?![#0.,])", number_format)):
        return None
    return match[1] if len(match[2]) != 3 else ".,".replace(match[1], "")


def is_number_format(column_format: str) -> bool:
    """Return whether `column_format` describes numbers rather than dates."""
    return "#" in column_format and not re.search("%[A-Za-z]", column_format)


class DateLayout(NamedTuple):
    """The keys of `DATE_FIELDS` in the order of a date, and the characters that may separate two numeric fields."""

    fields: str
    separators: str
    day_first: bool | None = None  # the date order under which the layout applies; None is either


class DateField(NamedTuple):
    """A part of a date, as a regular expression with one group and as GLOB patterns, for SQLite."""

    part: str  # y, m, d, q for the quarter's number, or _ for a literal
    pattern: str
    globs: tuple[str, ...]


_ONE, _TWO, _FOUR = ("[0-9]" * width for width in (1, 2, 4))
DATE_FIELDS = {
    "Y": DateField("y", r"(\d{4})", (_FOUR,)),
    "y": DateField("y", r"(\d{4}|\d\d)", (_FOUR, _TWO)),
    "C": DateField("y", r"((?:19|20)\d\d)", (f"19{_TWO}", f"20{_TWO}")),
    "m": DateField("m", r"(\d\d?)", (_ONE, _TWO)),
    "M": DateField("m", r"(\d\d)", (_TWO,)),
    "d": DateField("d", r"(\d\d?)(?:st|nd|rd|th)?", (_ONE, _TWO)),
    "D": DateField("d", r"(\d\d)", (_TWO,)),
    "b": DateField("m", "([a-zà-ÿа-я]{3,10})", ("[a-z][a-z][a-z]*",)),
    "B": DateField("m", "([a-z]{3})", ("[a-z][a-z][a-z]",)),
    "Q": DateField("_", "(q)", ("q",)),
    "q": DateField("q", "([1-4])", ("[1-4]",)),
}
WORD_FIELDS = "bBQ"  # next to one of these, a separator is optional
DATE_LAYOUTS = (
    DateLayout("Ymd", "-/.년年월月"),  # 2024-05-04
    DateLayout("dmy", "-/", day_first=True),  # 4/5/24
    DateLayout("mdy", "-/", day_first=False),
    DateLayout("dmY", "."),  # 4.5.2024
    DateLayout("DMy", "."),  # 04.05.24
    DateLayout("dby", ""),  # 04MAY2024
    DateLayout("bdy", "-/, "),  # May 4, 2024
    DateLayout("Ybd", ""),  # 2024-May-04
    DateLayout("CMD", ""),  # 20240504
    DateLayout("CM", "-/"),  # 2024-05
    DateLayout("mC", "-/."),  # 05/2024
    DateLayout("bC", ""),  # May 2024
    DateLayout("Cb", ""),  # 2024-May
    DateLayout("By", ""),  # May-24
    DateLayout("CQq", ""),  # 2024Q2
    DateLayout("Qqy", "-/ "),  # Q2 2024
    DateLayout("qQy", ""),  # 2Q24
)
# The first letters of each month in English, German, French, Spanish and Russian, and the quarter that it starts.
MONTH_PREFIXES = (
    *("jan jän ene янв q1", "feb fév фев", "mar mär mrz мар"),
    *("apr avr abr апр q2", "may mai май мая", "jun juin июн"),
    *("jul juil июл q3", "aug aoû ago авг", "sep сен"),
    *("oct okt окт q4", "nov ноя", "dec dez déc dic дек"),
)
TIME_OF_DAY_FORMAT = "%T"
DIGIT_DATE_FORMATS = {6: "%Y%m", 8: "%Y%m%d", 14: "%Y%m%d%H%M%S"}  # by length
DEFAULT_MAX_YEAR = 2049  # `49` is 2049 and `50` is 1950

# A date after `list_date_rewrites`. It starts with `~` if its year had two digits, and with `@` otherwise. The groups
# are the date, hour, minute, second, fraction, meridiem, zone name, and the hours and minutes of the offset.
CANONICAL_DATE_PATTERN = (
    r"^[@~](\d{4}-\d\d?-\d\d?) (?:([01]?\d|2[0-4])[:.]([0-5]\d)(?:[:.]([0-5]\d|60)(?:[.,:](\d{1,6})\d*)?)?"
    r" ?(?:([ap])\.?m\.?)? ?(z|utc|gmt)? ?(?:([-+]\d\d):?(\d\d)?)?)?$"
)
_TIME_PATTERN = r"((?:오[전후] )?\d\d?[:.]\d\d.*)"
_DATE_END_PATTERN = r"(?:[.일日]|\.0| ?г\.?)?"


class Directive(NamedTuple):
    """A `strptime` directive: the part of a timestamp that it gives, its pattern, and its digit count if it has one."""

    part: str
    pattern: str
    width: int = 0


DIRECTIVES = {
    "%Y": Directive("y", r"(\d{4})", 4),
    "%y": Directive("y", r"(\d\d)", 2),
    **{f"%{part}": Directive(part, r"(\d\d?)", 2) for part in "mdH"},
    **{f"%{part}": Directive(part, r"(\d\d)", 2) for part in "MS"},
    **dict.fromkeys(("%b", "%B"), Directive("m", DATE_FIELDS["b"].pattern)),
    "%I": Directive("H", r"(\d\d?)", 2),
    "%f": Directive("f", r"(\d+)", 6),
    "%p": Directive("p", "([ap]m)"),
    "%z": Directive("z", r"(z|[-+][0-9:]+)"),
    "%T": Directive("T", _TIME_PATTERN),
}


class Rewrite(NamedTuple):
    """A pattern that matches a whole text, and the template of its replacement, in which `{0}` is the first group."""

    pattern: str
    template: str

    def format_replacement(self, backreference: str) -> str:
        """Return the replacement in a syntax whose `backreference` has `{}` for the group number."""
        return self.template.format(*map(backreference.format, range(1, 10)))


@lru_cache(256)
def list_date_rewrites(day_first: bool | None, max_year: int | None, date_format: str = "") -> tuple[Rewrite, ...]:
    """Return the rewrites that, applied in order, make a valid date match `CANONICAL_DATE_PATTERN`.

    `date_format` is tried before `DATE_LAYOUTS`. A two-digit year expands to at most `max_year`.
    """
    century, last_year = divmod(max_year or DEFAULT_MAX_YEAR, 100)
    tens, ones = divmod(last_year, 10)
    recent_years = f"{tens}[0-{ones}]" + (rf"|[0-{tens - 1}]\d" if tens else "")
    return (
        *([_compile_date_format(date_format)] if date_format else []),
        Rewrite(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? (.*)$", "{0}"),
        *(_compile_layout(layout) for layout in DATE_LAYOUTS if layout.day_first in (None, day_first)),
        *(
            Rewrite(rf"^(@\d+-)(?:{prefixes.replace(' ', '|')})[^-]*(-.*)$", f"{{0}}{month}{{1}}")
            for month, prefixes in enumerate(MONTH_PREFIXES, 1)
        ),
        Rewrite(r"^(@[^ ]+) 오전 (.*)$", "{0} {1}am"),
        Rewrite(r"^(@[^ ]+) 오후 (.*)$", "{0} {1}pm"),
        Rewrite(rf"^@({recent_years})(-.*)$", f"~{century:02}{{0}}{{1}}"),
        Rewrite(r"^@(\d\d)(-.*)$", f"~{(century - 1) % 100:02}{{0}}{{1}}"),
    )


def split_date_format(date_format: str) -> list[Directive | str]:
    """Return the directives and the lowercase literals of the `strptime` format `date_format`."""
    tokens: list[Directive | str] = []
    for text in filter(None, re.split("(%.?)", date_format.strip())):
        if text[0] == "%" and text not in DIRECTIVES:
            raise OptionError(f"The format {date_format!r} has {text!r}. Dates may use {', '.join(DIRECTIVES)}.")
        tokens.append(DIRECTIVES.get(text, text.lower()))
    parts = [token.part for token in tokens if isinstance(token, Directive)]
    if not parts or len(set(parts)) < len(parts) or ("T" in parts and not set(parts) <= set("ymdT")):
        raise OptionError(f"The format {date_format!r} needs # for a number, or each part of a date once, as in %Y%m.")
    return tokens


def has_adjacent_digits(date_format: str) -> bool:
    """Return whether `date_format` has numbers with no separator, which must then have their full widths."""
    return re.search("%[YymdHIMS]%[YymdHIMS]", date_format) is not None


def build_canonical_template(parts: dict[str, str]) -> str:
    """Return a canonical date in which each of `parts` is replaced by its value, and any other by its default."""
    month = f"q{parts['q']}" if "q" in parts else parts.get("m", "1")
    time = parts.get("T", "")
    if "H" in parts:
        time = f"{parts['H']}:{parts.get('M', '00')}:{parts.get('S', '00')}.{parts.get('f', '0')}"
    return f"@{parts.get('y', '1970')}-{month}-{parts.get('d', '1')} {time}{parts.get('p', '')}{parts.get('z', '')}"


def _compile_date_format(date_format: str) -> Rewrite:
    tokens, pattern = split_date_format(date_format), ""
    is_padded = has_adjacent_digits(date_format)
    for token in tokens:
        if isinstance(token, str):
            pattern += re.escape(token)
        else:
            pattern += token.pattern.replace(r"\d\d?)", r"\d\d)") if is_padded else token.pattern
    return _build_rewrite(rf"{pattern}(?:\.0)?", [token.part for token in tokens if isinstance(token, Directive)])


def _compile_layout(layout: DateLayout) -> Rewrite:
    pattern, parts = "", [DATE_FIELDS[field].part for field in layout.fields]
    for field, next_field in zip(layout.fields, [*layout.fields[1:], None], strict=True):
        pattern += DATE_FIELDS[field].pattern
        if next_field and (field in WORD_FIELDS or next_field in WORD_FIELDS):
            pattern += "[-/., ]{0,2}"
        elif next_field and layout.separators:
            pattern += f"[{layout.separators}] ?"
    if "d" not in parts:
        return _build_rewrite(pattern, parts)
    return _build_rewrite(f"{pattern}{_DATE_END_PATTERN}(?:(?:,? | at |[-:_t]){_TIME_PATTERN})?", [*parts, "T"])


def _build_rewrite(pattern: str, parts: list[str]) -> Rewrite:
    """Return the rewrite of `pattern`, whose groups are `parts`, to a canonical date."""
    return Rewrite(f"^{pattern}$", build_canonical_template({part: f"{{{index}}}" for index, part in enumerate(parts)}))
