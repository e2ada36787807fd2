import pytest

from kubeloop.policy.errors import PolicyError
from kubeloop.policy.images import Image, parse_image

DIGEST = "sha256:" + "ab" * 32


@pytest.mark.parametrize(
    ("text", "reference"),
    [
        ("nginx", "docker.io/nginx:latest"),
        ("nginx:1.25", "docker.io/nginx:1.25"),
        ("team/my__app", "docker.io/team/my__app:latest"),
        ("localhost/app", "localhost/app:latest"),
        ("host:5000/app", "host:5000/app:latest"),
        ("Host/app", "Host/app:latest"),
        ("[::1]:5000/app:v1", "[::1]:5000/app:v1"),
        (f"nginx@{DIGEST}", f"docker.io/nginx@{DIGEST}"),
    ],
)
def test_a_reference_gets_the_default_registry_and_tag(text, reference):
    assert parse_image(text).reference == reference


def test_a_digest_wins_over_a_tag_and_implies_none():
    assert parse_image(f"example.com/a/b:v1@{DIGEST}") == Image(
        "example.com", "a/b", "b", "v1", DIGEST, f"example.com/a/b@{DIGEST}", "example.com/a/b:v1"
    )
    assert parse_image(f"nginx@{DIGEST}").tag == ""


def test_the_default_registry_can_be_changed_or_left_unwritten():
    assert parse_image("app", default_registry="example.com").registry == "example.com"
    assert parse_image("app", write_registry=False).reference == "app:latest"
    assert parse_image("docker.io/app", write_registry=False).registry == "docker.io"


@pytest.mark.parametrize(
    "text", ["", "Nginx", "a b", "a:", "a@sha256:12", "a//b", "a" * 256, "a\n"]
)
def test_a_malformed_reference_is_refused(text):
    with pytest.raises(PolicyError, match="malformed"):
        parse_image(text)
