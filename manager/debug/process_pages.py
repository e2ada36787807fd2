"""The pages about the whole process: its threads, CPU and heap."""

from .cpu import Profile
from .heap import Heap
from .layout import Html, page, size, table, tag, tile
from .stacks import Stack

_ROWS = 50


def threads(groups: dict[Stack, list[str]]) -> str:
    count = sum(map(len, groups.values()))
    return page(
        "Threads",
        tag("p.quiet", f"Threads: {count}. Those at the same place are shown together."),
        *(
            _section(
                ", ".join(names),
                table(
                    ["Function, innermost first.function", "Line.wide"],
                    ((f.function, tag("span.quiet", f"{f.file}:{f.line}")) for f in stack),
                ),
            )
            for stack, names in groups.items()
        ),
        links=[("Text", "/debug/threads.txt")],
    )


def profile(taken: Profile | None) -> str:
    choices = (tag("a.button", f"{n} s", href=f"/debug/profile?seconds={n}") for n in (1, 5, 30))
    offer = tag("p.offer", "Sample the threads that use CPU for", *choices)
    links = [("Folded stacks", "/debug/profile.folded")]
    if taken is None:
        return page("CPU", offer, links=links)
    spent = taken.stacks.total()

    def share(part: int) -> Html:
        return tag("span", f"{part / spent:.1%}", tag("progress", value=part, max=spent))

    functions = table(
        ["Function.name", "Own time.number", "Own share.number", "With callees.number"],
        ((name, _ms(own), share(own), share(n)) for name, own, n in taken.by_function()[:_ROWS]),
    )
    by_thread = table(
        ["Thread.name", "Time.number", "Share.number"],
        ((name, _ms(n), share(n)) for name, n in taken.by_thread().most_common(_ROWS)),
    )
    sections = [
        _section("Top functions", functions),
        _section("Threads", by_thread),
        _section("Folded stacks, in microseconds", tag("pre.scroll", taken.folded(), tabindex=0)),
    ]
    return page(
        "CPU",
        offer,
        tag(
            "div.tiles",
            tile("Sampled for", f"{taken.seconds:.1f} s"),
            tile("CPU time", _ms(spent)),
            tile("Of one core", f"{spent / 1e9 / taken.seconds:.1%}"),
        ),
        *(sections if spent else [tag("p.quiet", "No thread used any CPU.")]),
        links=links,
    )


def heap(taken: Heap) -> str:
    resident = "unknown" if taken.resident_bytes is None else size(taken.resident_bytes)
    counted = f"{taken.objects:,}{'' if taken.complete else '+'}"
    return page(
        "Heap",
        tag(
            "div.tiles",
            tile("Resident memory", resident, f"Peak: {size(taken.peak_resident_bytes)}"),
            tile("Tracked objects", counted, "Containers and instances, not strings or bytes"),
            tile("Allocated blocks", f"{taken.allocated_blocks:,}", "Small objects of every type"),
            tile("Collections", " / ".join(map(str, taken.collections)), "Youngest to oldest"),
        ),
        _section(
            "Most numerous types",
            table(
                ["Type.name", "Objects.number", "Since the last look.number"],
                (
                    (row.type, f"{row.count:,}", f"{row.change:+,}" if row.change else "")
                    for row in taken.types
                ),
            ),
        ),
        links=[("JSON", "/debug/heap.json")],
    )


def _section(title: str, content: Html) -> Html:
    return tag("section", tag("div.heading", tag("h2", title)), content)


def _ms(nanoseconds: int) -> str:
    return f"{nanoseconds / 1e6:,.1f} ms"
