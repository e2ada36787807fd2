"""What must hold after chaos. Each check returns its complaints, and none if all is well."""

import hashlib
import itertools
import json

from kubeloop import Kind

NAMESPACE = "chaos"
WIDGET = Kind("example.com/v1", "Widget")
CONFIG_MAP = Kind("v1", "ConfigMap")
WORKERS = 4

# One for each thread that makes requests: the workers, two watches, the recorder and the Lease.
# A connection that is just being opened has two descriptors.
MOST_SOCKETS = WORKERS + 4 + 1
MOST_GROWTH = {"megabytes": 0.05, "blocks": 0.05}


def child_data(widget):
    spec = widget["spec"]
    return {f"{widget.name}-{n}": {"text": spec["text"]} for n in range(spec["parts"])}


def fingerprints(objects):
    """By name, a digest of everything in each object."""
    return {
        obj.name: hashlib.sha256(json.dumps(obj.to_dict(), sort_keys=True).encode()).hexdigest()
        for obj in objects
    }


def differences(what, found, wanted):
    names = sorted(n for n in found.keys() | wanted.keys() if found.get(n) != wanted.get(n))
    return [f"{what}: {n} is {found.get(n)}, and should be {wanted.get(n)}" for n in names]


def unfinished_work(widgets, children):
    wanted = {
        name: (data, [widget.uid])
        for widget in widgets
        for name, data in child_data(widget).items()
    }
    found = {
        child.name: (child.get("data"), [o["uid"] for o in child["metadata"]["ownerReferences"]])
        for child in children
    }
    observed = {w.name: w.get("status", {}).get("observedGeneration") for w in widgets}
    return differences("child", found, wanted) + differences(
        "observedGeneration", observed, {w.name: w.generation for w in widgets}
    )


def terms(ticks):
    """The first and last moment of each term, in order, from lines of a name and a time."""
    moments = {}
    for line in ticks:
        term, moment = line.split()
        moments.setdefault(term, []).append(float(moment))
    return sorted((min(times), max(times), term) for term, times in moments.items())


def overlaps(terms):
    return [
        f"{b[2]} began to lead {a[1] - b[0]:.3f}s before {a[2]} stopped"
        for a, b in itertools.pairwise(terms)
        if b[0] <= a[1]
    ]


def growth(samples):
    """The first and the last sample are of a leader, which has more threads than a standby."""
    first, warm, last = samples[0], samples[max(len(samples) // 4, 1)], samples[-1]
    complaints = []
    if (threads := max(sample["threads"] for sample in samples)) > first["threads"]:
        complaints.append(f"threads grew from {first['threads']} to {threads}")
    if (sockets := max(sample["sockets"] for sample in samples)) > MOST_SOCKETS:
        complaints.append(f"{sockets} sockets were open, and only {MOST_SOCKETS} have a use")
    for what, share in MOST_GROWTH.items():
        if last[what] > warm[what] * (1 + share):
            complaints.append(f"{what} grew from {warm[what]} to {last[what]}")
    return complaints
