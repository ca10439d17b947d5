"""The pieces of a page. Text is masked and escaped unless it is `Html`, which only we make."""

import base64
import html
import importlib.metadata
import importlib.resources
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from tutelage.core import terminal
from tutelage.reporting import masking

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; base-uri 'none'"

LONGEST = 2000
"""The characters that are shown of one text."""

EMPTY = {"img", "meta", "link", "source"}

SPOKEN = {"alt", "aria_label"}
"""The attributes that hold text for a reader."""


class Html(str):
    pass


Content: TypeAlias = "str | Iterable[Content] | None"


def printable(text: str, longest: int = LONGEST) -> str:
    text = masking.current().text(text)
    return terminal.printable(text[:longest]) + "…" * (len(text) > longest)


def join(content: Content) -> Html:
    if isinstance(content, str):
        return content if isinstance(content, Html) else Html(html.escape(printable(content)))
    return Html("".join(map(join, content or ())))


def tag(selector: str, *content: Content, **attributes: str) -> Html:
    """`tag("p.note", text)` is a paragraph of the class `note`."""
    name, *classes = selector.split(".")
    attributes |= {"class": " ".join(classes)} if classes else {}
    values = {k: join(v) if k in SPOKEN else html.escape(v) for k, v in attributes.items()}
    pairs = "".join(f' {key.replace("_", "-")}="{value}"' for key, value in values.items())
    return Html(f"<{name}{pairs}>" + ("" if name in EMPTY else f"{join(content)}</{name}>"))


def address(kind: str, content: bytes) -> Html:
    return Html(f"data:image/{kind};base64,{base64.b64encode(content).decode()}")


def number(value: float, digits: int = 4) -> str:
    whole = 10 ** (digits - 1) <= abs(value) < 1e15
    text = f"{value:,.0f}" if whole else f"{value + 0.0:.{digits}g}"
    return "−" + text[1:] if text.startswith("-") else text


def percent(share: float) -> str:
    """Only all is 100%, and only none is 0%."""
    return "<1%" if 0 < share <= 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def span(low: float, high: float, text: Callable[[float], str] = number) -> str:
    return f"{text(low)} to {text(high)}"


def section(title: str, lead: Content, *content: Content) -> Html | None:
    """None if there is nothing to show."""
    if not (body := join(content)):
        return None
    return tag("section", tag("h2", title), lead and tag("p.lead", lead), body)


def figure(title: Content, picture: Content, remark: Content = None) -> Html:
    return tag("figure", tag("figcaption", title, remark and tag("small", remark)), picture)


def grid(figures: Content) -> Html | None:
    return tag("div.grid", body) if (body := join(figures)) else None


def tile(name: str, value: str, remark: str | None = None) -> Html:
    return tag("div", tag("dt", name), tag("dd", value, remark and tag("small", remark)))


def table(heads: Sequence[Content], rows: Iterable[Sequence[Content]]) -> Html:
    """On a narrow screen each row is a card, in which the heads stand beside their values."""

    def line(first: Content, *others: Content) -> Html:
        cells = zip(heads[1:], others, strict=True)
        labelled = (tag("td", tag("span.head", head), tag("span", cell)) for head, cell in cells)
        return tag("tr", tag("th", first, scope="row"), labelled)

    top = tag("thead", tag("tr", (tag("th", head, scope="col") for head in heads)))
    return tag("div.scroll", tag("table", top, tag("tbody", (line(*row) for row in rows))))


def pairs(rows: Iterable[tuple[Content, Content]]) -> Html:
    return tag("dl.pairs", (tag("div", tag("dt", key), tag("dd", value)) for key, value in rows))


def callout(kind: str, title: str, texts: Iterable[str]) -> Html | None:
    items = [tag("li", masking.current().message(text)) for text in dict.fromkeys(texts)]
    return tag(f"aside.{kind}", tag("h3", title), tag("ul", items)) if items else None


def page(title: str, subtitle: str, *content: Content) -> Html:
    style = importlib.resources.files(__package__).joinpath("page.css").read_text("utf-8")
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("link", rel="icon", href="data:,"),
        tag("title", f"{title} · Tutelage"),
        tag("style", Html(style)),
    )
    header = tag("header", tag("h1", title), tag("p.lead", subtitle))
    footer = tag("footer", f"Made by Tutelage {importlib.metadata.version('tutelage')}")
    body = tag("body", header, tag("main", content), footer)
    return Html(f"<!doctype html>\n{tag('html', head, body, lang='en')}\n")
