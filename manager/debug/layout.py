"""What every page is built from. Text is escaped unless `tag` made it, so nothing can be missed."""

import base64
import hashlib
import html
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import Literal

Tone = Literal["good", "warn", "bad", "plain"]

_STYLE = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
_DIGEST = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
CONTENT_SECURITY_POLICY = (
    f"default-src 'none'; style-src 'sha256-{_DIGEST}'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_TABS = {
    "Status": "/debug",
    "Threads": "/debug/threads",
    "CPU": "/debug/profile",
    "Heap": "/debug/heap",
}


class Html(str):
    """Markup, as opposed to text."""


def tag(name: str, /, *children: object, **attributes: object) -> Html:
    """`name` may end in classes, as in `td.number`. A child that is None is left out."""
    name, *classes = name.split(".")
    given = {"class": " ".join(classes) or None, **attributes}
    spelled = "".join(
        f' {key.replace("_", "-")}="{html.escape(str(value))}"'
        for key, value in given.items()
        if value is not None
    )
    inside = "".join(
        child if isinstance(child, Html) else html.escape(str(child))
        for child in children
        if child is not None
    )
    return Html(f"<{name}{spelled}>" + ("" if name in ("meta", "link") else f"{inside}</{name}>"))


def page(
    tab: str,
    *body: Html | None,
    links: Iterable[tuple[str, str]] = (),
    title: str | None = None,
    refresh: float | None = None,
) -> str:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="refresh", content=refresh) if refresh else None,
        tag("link", rel="icon", href="data:,"),  # or the browser would ask for one
        tag("title", f"{title or tab} · kubeloop"),
        tag("style", Html(_STYLE)),
    )
    tabs = (
        tag("a", name, href=path, aria_current="page" if name == tab else None)
        for name, path in _TABS.items()
    )
    tools = (tag("a", name, href=path) for name, path in links)
    bar = tag("header", tag("h1", "kubeloop"), tag("nav", *tabs), tag("div.tools", *tools))
    return "<!doctype html>" + tag("html", head, tag("body", bar, tag("main", *body)), lang="en")


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Html:
    """A column is its heading and then its class, as in `Age.number`.

    A row of one value is a remark on the row above it.
    """
    headings, kinds = zip(*(column.split(".") for column in columns), strict=True)

    def row(cell: str, values: Sequence[object]) -> Html:
        if len(values) == 1:
            return tag("tr", tag("td.remark", *values, colspan=len(kinds)))
        return tag("tr", *(tag(f"{cell}.{k}", v) for k, v in zip(kinds, values, strict=True)))

    body = tag("tbody", *(row("td", values) for values in rows))
    return tag("div.scroll", tag("table", tag("thead", row("th", headings)), body), tabindex=0)


def pill(text: object, tone: Tone = "plain") -> Html:
    return tag(f"span.pill.{tone}", text)


def tile(label: str, value: object, note: object = None, tone: Tone = "plain") -> Html:
    return tag(f"div.tile.{tone}", tag("h2", label), tag("strong", value), tag("p", note))


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "never"
    if seconds < 59.5:
        return f"{max(seconds, 0):.{1 if seconds < 10 else 0}f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def size(count: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if count < 1024:
            return f"{count:.{0 if unit == 'B' else 1}f} {unit}"
        count /= 1024
    return f"{count:.2f} GiB"
