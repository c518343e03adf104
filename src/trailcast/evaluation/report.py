"""Shows a study: on the terminal, as JSON, and as one HTML file that needs nothing else."""

import io
import warnings
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import jinja2
import matplotlib
import msgspec
import orjson
import rich.box
import rich.table
from matplotlib.figure import Figure
from rich.console import Console
from rich.text import Text

from trailcast.evaluation.figures import STYLE
from trailcast.evaluation.sections import ReportSection
from trailcast.evaluation.study import Study
from trailcast.evaluation.tables import Cell, ReportTable
from trailcast.evaluation.verdict import Conclusion

_TERMINAL_STYLES = {"": "", "gain": "bold green", "loss": "red"}


def write_json(path: Path, study: Study, verdict: Conclusion) -> None:
    results = {"verdict": asdict(verdict), **msgspec.to_builtins(study)}
    path.write_bytes(orjson.dumps(results, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))


def write_html(path: Path, verdict: Conclusion, sections: Sequence[ReportSection]) -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    templates.filters["image"] = _image
    path.write_text(templates.get_template("report.html").render(verdict=verdict, sections=sections), encoding="utf-8")


def show(console: Console, verdict: Conclusion, sections: Sequence[ReportSection]) -> None:
    """Print the report. The conclusion comes last, where a terminal leaves it in view."""
    for section in sections:
        console.rule(_text(section.title, "bold"))
        console.print(_text(section.method, "dim"), "")
        for table in section.tables:
            console.print("", _terminal_table(table))
        console.print()
    console.rule(_text("Verdict", "bold"))
    console.print(_text(verdict.headline, "bold"))
    for finding in verdict.findings:
        console.print(_text(f"- {finding}"))
    console.print(_text(verdict.basis, "dim"))


def _image(figure: Figure) -> str:
    drawing = io.BytesIO()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, with its own fonts
        figure.savefig(drawing, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + b64encode(drawing.getvalue()).decode()


def _terminal_table(table: ReportTable) -> rich.table.Table:
    shown = rich.table.Table(title=_text(table.title, "bold"), title_justify="left", box=rich.box.SIMPLE_HEAD)
    for index, column in enumerate(table.columns):
        shown.add_column(_text(column), justify="right" if index else "left", overflow="fold")
    for row in table.rows:
        shown.add_row(*map(_terminal_cell, row))
    return shown


def _terminal_cell(cell: Cell) -> Text:
    return Text("\n").join(
        _text(text, _TERMINAL_STYLES[cell.tone] or style)
        for text, style in ((cell.text, ""), (cell.detail, "dim"))
        if text
    )


def _text(text: str, style: str = "") -> Text:
    """Make text that is safe to print. Names come from the log, so markup and escape codes must not take effect."""
    return Text("".join(character if character.isprintable() else "?" for character in text), style)
