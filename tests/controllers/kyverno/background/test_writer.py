"""The label by which Kyverno's webhook knows a source."""

from types import SimpleNamespace

import pytest
from background_support import PREFIX, World

from kubeloop.client import Forbidden, ServerError
from kubeloop.controllers.kyverno.background.writer import Writer


@pytest.mark.parametrize(
    ("error", "tried_again"),
    [(ServerError("etcd is busy", code=500), True), (Forbidden("no", code=403), False)],
)
def test_a_source_is_labelled_after_an_outage_but_a_refusal_is_met_once(plane, error, tried_again):
    errors = [error]

    def update(obj):
        if errors:
            raise errors.pop()
        return client.update(obj)

    with plane.client() as client:
        source = World(client).source()
        cluster = SimpleNamespace(client=client, read=client.get)
        writer = Writer(cluster, None, SimpleNamespace(update=update))
        with pytest.raises(type(error)):
            writer.mark_source(source.to_dict())
        writer.mark_source(source.to_dict())
        labels = client.get(source.kind, source.key).labels
    assert (PREFIX + "clone-source" in labels) == tried_again
