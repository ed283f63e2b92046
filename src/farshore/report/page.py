"""A page being put together: sections of text, tables and figures. Whatever fails becomes a note."""

import base64
import csv
import io
import math
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

from PIL import Image

from farshore.console import log
from farshore.files import as_cell, atomic, write_text
from farshore.report import charts, words
from farshore.report.scoring import PERCENT, Scoring

_SAVED_BARS, _LONGEST_CELL = 60, 30


@dataclass
class Bar:
    """A score in the page's answer."""

    name: str
    score: float
    interval: list[float] | None = None
    baseline: float | None = None
    remark: str = ""
    muted: bool = False
    tone: str = ""
    """A verdict, whose colour it takes."""


@dataclass
class Card:
    """A sample: pictures of it with their captions, or its text."""

    title: str
    remark: str = ""
    pictures: Sequence[tuple[str, Image.Image]] = ()
    text: str = ""


@dataclass
class Section:
    title: str
    intro: str
    blocks: list[dict[str, Any]] = field(default_factory=list)


class Page:
    def __init__(
        self, folder: Path | None, title: str, subtitle: str, scoring: Scoring = PERCENT, mark: str = ""
    ) -> None:
        """Figures and tables are also saved in `folder`, if there is one, each with the `mark` of the header."""
        self.figures, self.title, self.subtitle = folder and folder / "figures", title, subtitle
        self.scoring, self.mark = scoring, mark
        self.sections: list[Section] = []
        self._names: set[str] = set()

    @contextmanager
    def section(self, title: str, intro: str = "") -> Iterator[None]:
        """A section that stays empty is left out."""
        self.sections.append(Section(title, intro))
        with self._guard(title):
            yield

    def text(self, text: str, style: str = "plain") -> None:
        """`style` is `plain`, `lead`, `small`, `note`, `heading`, `command`, or `verdict` and a verdict's name."""
        self._add("text", text=text, style=style)

    def bars(self, bars: Sequence[Bar], title: str = "") -> None:
        """Groups that follow one another stand side by side."""
        values = [value for bar in bars for value in (bar.score, bar.baseline or 0, *(bar.interval or ()))]
        self._join("bars", {"title": title, "bars": bars, "limits": self.scoring.limits(values)})

    def save_bars(self, name: str, bars: Sequence[Bar]) -> None:
        names, scores, intervals = zip(
            *((bar.name, bar.score, bar.interval) for bar in bars[:_SAVED_BARS]), strict=True
        )
        self.chart(name, lambda figure: charts.bars(figure, names, scores, intervals, self.scoring))

    def facts(self, facts: dict[str, Any]) -> None:
        self._add("facts", facts={name: value for name, value in facts.items() if value not in (None, "")})

    def legend(self, colours: dict[str, str]) -> None:
        self._add("legend", colours=colours)

    def table(
        self,
        name: str,
        header: Sequence[str],
        rows: Sequence[Sequence[Any]],
        most: int | None = None,
        scoring: Scoring = PERCENT,
    ) -> None:
        """Floats are scores. The page shows the first `most` rows, and a CSV file holds all."""
        width = _table_width(header, rows[:most], scoring)
        self._add("table", header=header, rows=rows[:most], scoring=scoring, width=width)
        if not self.figures:
            return
        header = [f"{header[0]} ({self.mark})" if self.mark else header[0], *header[1:]]
        lines = [[as_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in (header, *rows)]
        with (
            atomic(self._path(name, "csv"), sync=False) as temporary,
            temporary.open("w", encoding="utf-8", errors="replace", newline="") as file,
        ):
            csv.writer(file).writerows(lines)

    def cards(self, name: str, cards: Sequence[Card]) -> None:
        """Their pictures are also saved as one sheet."""
        across = max(len(card.pictures) for card in cards)
        self._add("cards", cards=cards, across=across)
        if across:
            rows = [[(caption or card.title, image) for caption, image in card.pictures] for card in cards]
            self.chart(name, lambda figure: charts.sheet(figure, rows))

    def chart(self, name: str, draw: Callable[[Any], None], caption: str = "", alt: str = "") -> None:
        """Save what `draw` puts on a matplotlib figure. With a caption, it is also shown."""
        if not (caption or self.figures):
            return
        from matplotlib import patheffects, style
        from matplotlib.figure import Figure
        from matplotlib.text import Text

        with self._guard(caption or name), style.context(charts.style(), after_reset=True), warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # Of missing glyphs: the browser draws the text itself.
            draw(figure := Figure())
            if engine := figure.get_layout_engine():
                if self.mark:
                    figure.suptitle(self.mark, size=8, color="#c2500a")
                engine.execute(figure)
                figure.set_layout_engine(None)
            svg = io.BytesIO()
            if caption:
                figure.savefig(svg, format="svg", metadata={"Date": None})
                self._join("charts", {"source": _uri("svg+xml", svg.getvalue()), "caption": caption, "alt": alt})
            if not self.figures:
                return
            path = self._path(name, "pdf")
            if caption:
                with atomic(path.with_suffix(".svg"), sync=False) as temporary:
                    temporary.write_bytes(svg.getvalue())
            # Outlines: publishers refuse Type 3 fonts, and embedding a TrueType font takes longer than all the rest.
            for text in figure.findobj(Text):
                text.set_path_effects([patheffects.Normal()])
            with atomic(path, sync=False) as temporary:
                figure.savefig(temporary, format="pdf", metadata={"CreationDate": None})

    def write(self, path: Path) -> None:
        write_text(path, self.html())

    def html(self) -> str:
        import jinja2

        environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
        environment.filters |= {"uri": _image_uri}
        template = environment.from_string(resources.files(__package__).joinpath("page.html").read_text("utf-8"))
        sections = [section for section in self.sections if section.blocks]
        widths = sorted({block["width"] for section in sections for block in section.blocks if "width" in block})
        return words.printable(template.render(page=self, sections=sections, widths=widths))

    def _add(self, kind: str, **values: Any) -> None:
        self.sections[-1].blocks.append({"kind": kind, **values})

    def _join(self, kind: str, member: dict[str, Any]) -> None:
        blocks = self.sections[-1].blocks
        if not blocks or blocks[-1]["kind"] != kind:
            self._add(kind, members=[])
        blocks[-1]["members"].append(member)

    def _path(self, name: str, suffix: str) -> Path:
        """A plain file name of its own, whatever users' names went into `name`."""
        stem = re.sub("[^a-z0-9]+", "-", name.lower()).strip("-")[:80]
        file, number = f"{stem}.{suffix}", 1
        while file in self._names:
            file = f"{stem}-{(number := number + 1)}.{suffix}"
        self._names.add(file)
        assert self.figures
        return self.figures / file

    @contextmanager
    def _guard(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            log.warning("The report lacks '%s': %s: %s", what, type(error).__name__, error)
            self.text(f"“{what}” could not be drawn: {type(error).__name__}: {error}", "note")


def _table_width(header: Sequence[str], rows: Sequence[Sequence[Any]], scoring: Scoring) -> int:
    """About how many characters wide a table is, rounded up to tens. Its header and its first column may wrap."""
    total = 0
    for number, (title, *cells) in enumerate(zip(header, *rows, strict=False)):
        texts = [scoring.show(cell) if isinstance(cell, float) else str(cell) for cell in cells]
        longest = max(map(len, [*str(title).split(), *texts]), default=0)
        total += 2 + min(longest, _LONGEST_CELL if number else _LONGEST_CELL // 2)
    return 10 * math.ceil(total / 10)


def _uri(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _image_uri(image: Image.Image) -> str:
    """PNG for masks and the like, JPEG for photographs."""
    kind, buffer = "png" if image.getcolors(256) else "jpeg", io.BytesIO()
    image.save(buffer, kind, quality=88)
    return _uri(kind, buffer.getvalue())
