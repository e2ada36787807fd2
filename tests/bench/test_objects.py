import json
import sys

import pytest

from bench.cluster import identity, plane
from bench.cluster.api import Api
from bench.cluster.load import Cluster
from bench.subjects.protocol import FIELD

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the harness reads /proc")


@pytest.fixture(scope="module")
def running():
    # Not the session's control plane: these tests write to etcd, and count every Pod.
    with plane.start(gzip=False) as started:
        yield started


@pytest.fixture(scope="module")
def cluster(running):
    return Cluster(running)


def served(running, population):
    return Api(running.kubeconfig).get(f"{population.resource.path}?resourceVersion=0")["items"]


def test_pods_are_about_five_kilobytes_and_differ_in_size(cluster):
    cluster.pods.resize(100)
    sizes = cluster.pods.sizes()
    assert 4500 < sizes["mean"] < 5500
    assert sizes["max"] - sizes["min"] > 1500


@pytest.mark.parametrize("kind", ["pods", "widgets"])
def test_copies_are_distinct_and_complete(running, cluster, kind):
    population = getattr(cluster, kind)
    population.resize(200)
    objects = served(running, population)

    assert {obj["metadata"]["uid"] for obj in objects} == set(map(identity.uid, range(200)))
    assert all(len(obj["metadata"]["managedFields"]) == 2 for obj in objects)
    assert all(obj["status"]["conditions"] for obj in objects)
    assert sum(obj["spec"][FIELD] for obj in objects) == population.checksum(range(200))
    text = json.dumps(objects)
    for placeholder in (identity.NAMESPACE, identity.SUFFIX, identity.NODE, identity.POD_IP):
        assert placeholder not in text


def test_a_population_is_served_in_full_as_soon_as_it_is_resized(running, cluster):
    for count in (500, 100, 300):
        cluster.pods.resize(count)
        assert len(served(running, cluster.pods)) == count
