"""A comparison as plain text, CSV or LaTeX."""

import csv
import io
import json
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from asrkit.records import Summary
from asrkit.scoring.summary import aligned_columns

TableFormat = Literal["text", "csv", "latex"]

METHOD = (
    "Error rates are percent: the mean and standard deviation over seeds. Intervals (95%) and two-sided p-values come "
    "from a paired bootstrap over utterances and seeds, with no correction for the number of comparisons."
)
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "[": "{[}", "]": "{]}", "*": "{*}"}
)


def settings_text(settings: Mapping[str, Any]) -> str:
    """As they are typed on the command line."""
    return " ".join(
        f"{key}={value if isinstance(value, str) else json.dumps(value, separators=(',', ':'))}"
        for key, value in settings.items()
    )


def table_rows(comparison: Summary) -> list[list[str]]:
    """The header, then a row a system."""
    rows = [["system", "metric", "seeds", "error rate", "95% interval", "difference", "its interval", "p", "settings"]]
    for row in comparison["systems"]:
        tested = ["baseline", "", ""]
        if test := row["against_baseline"]:
            tested = [
                f"{test['difference']:+.2f}",
                "{:+.2f} to {:+.2f}".format(*test["interval"]),
                f"{test['p_value']:.3f}",
            ]
        rate = f"{row['mean']:.2f}" + ("" if row["sd"] is None else f" ± {row['sd']:.2f}")
        named = [row["system"], row["metric"].upper(), str(len(row["models"]))]
        rows.append(
            [*named, rate, "{:.2f} to {:.2f}".format(*row["interval"]), *tested, settings_text(row["settings"])]
        )
    return rows


def usual_settings_note(comparison: Summary) -> Iterator[str]:
    """One sentence, or none if the usual settings are the defaults."""
    if described := comparison["described_settings"]:
        yield f"Unless a row says otherwise, the settings are the defaults and: {described}"


def _text(comparison: Summary) -> Iterator[str]:
    yield from aligned_columns(table_rows(comparison), text_columns={0, 1, 8})
    yield ""
    for row in comparison["systems"]:
        if len(row["models"]) > 1:
            yield f"{row['system']}: " + ", ".join("{model} {error_rate:.2f}".format(**item) for item in row["models"])
    yield from usual_settings_note(comparison)
    yield f"Scored on {comparison['set']}. {METHOD}"
    yield from comparison["notes"]


def _as_text_cell(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def _csv(comparison: Summary) -> Iterator[str]:
    """Numbers in full, and a column for each setting in which systems differ."""
    varied = sorted({key for row in comparison["systems"] for key in row["settings"]})
    header = "system models run set metric seeds mean sd low high baseline difference difference_low difference_high p"
    lines = io.StringIO()
    writer = csv.writer(lines, lineterminator="\n")
    writer.writerow([*header.split(), *varied, "notes"])
    for row in comparison["systems"]:
        test, settings = row["against_baseline"], comparison["usual_settings"] | row["settings"]
        known = row["models"][0]["seed"] is not None
        cells = [
            *(row["system"], " ".join(item["model"] for item in row["models"]), row["run"], comparison["set"]),
            *(row["metric"], len(row["models"]), row["mean"], row["sd"], *row["interval"], row["baseline"]),
            *((test["difference"], *test["interval"], test["p_value"]) if test else [None] * 4),
            *(settings[key] if known else None for key in varied),
            " ".join(comparison["notes"]),
        ]
        writer.writerow(map(_as_text_cell, cells))
    yield lines.getvalue().removesuffix("\n")


def _latex(comparison: Summary) -> Iterator[str]:
    """Settings go under their system: in a column of their own they would push the table off the page."""

    def lines(cells: list[str]) -> Iterator[str]:
        system, metric, seeds, rate, _, difference, _, p_value, settings = (c.translate(_LATEX_ESCAPES) for c in cells)
        signed = f"${difference}$" if difference[0] in "+-" else difference
        yield " & ".join([system, metric, seeds, rate, signed, p_value]) + r" \\"
        if settings:
            yield rf"\multicolumn{{6}}{{p{{0.9\linewidth}}}}{{\raggedright\scriptsize {settings}}} \\[3pt]"

    header, *rows = table_rows(comparison)
    method = METHOD.replace("Intervals (95%) and two", "Two")
    sentences = f"Results on {comparison['set']}.", method, *comparison["notes"], *usual_settings_note(comparison)
    yield from (r"% Needs \usepackage{booktabs}.", r"\begin{table*}", r"\centering\small")
    yield rf"\caption{{{' '.join(sentences).translate(_LATEX_ESCAPES)}}}"
    yield from (r"\begin{tabular}{@{}llrrrr@{}}", r"\toprule", *lines([*header[:-1], ""]), r"\midrule")
    for row in rows:
        yield from lines(row)
    yield from (r"\bottomrule", r"\end{tabular}", r"\end{table*}")


def comparison_lines(comparison: Summary, table_format: TableFormat) -> Iterator[str]:
    return {"text": _text, "csv": _csv, "latex": _latex}[table_format](comparison)
