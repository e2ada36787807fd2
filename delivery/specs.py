"""The parts of an App's spec that the stages read.

A field that is not named here never reaches a program, whatever the CRD lets through.
"""

from typing import Any, TypeVar

import msgspec

from .results import DeliveryError

T = TypeVar("T")


class _Spec(msgspec.Struct, rename="camel", omit_defaults=True):
    pass


class Ref(_Spec):
    name: str = ""


class FilesRef(Ref):
    directory_path: str = ""


class FilesSource(_Spec):
    secret_ref: FilesRef | None = None
    config_map_ref: FilesRef | None = None


class Inline(_Spec):
    paths: dict[str, str] = {}
    paths_from: list[FilesSource] = []


class Http(_Spec):
    url: str = ""
    sha256: str = ""
    secret_ref: Ref | None = None
    sub_path: str = ""


class Git(_Spec):
    url: str = ""
    ref: str = ""
    ref_selection: dict[str, Any] | None = None
    secret_ref: Ref | None = None
    sub_path: str = ""
    depth: int = 1
    lfs_skip_smudge: bool = False
    force_basic_auth: bool = msgspec.field(default=False, name="forceHTTPBasicAuth")


class Image(_Spec):
    url: str = ""
    tag_selection: dict[str, Any] | None = None
    secret_ref: Ref | None = None
    sub_path: str = ""


class Bundle(_Spec):
    image: str = ""
    tag_selection: dict[str, Any] | None = None
    secret_ref: Ref | None = None


class ChartRepository(_Spec):
    url: str = ""
    secret_ref: Ref | None = None


class Chart(_Spec):
    name: str = ""
    version: str = ""
    repository: ChartRepository | None = None


class FetchEntry(_Spec):
    path: str = ""
    inline: Inline | None = None
    http: Http | None = None
    git: Git | None = None
    image: Image | None = None
    imgpkg_bundle: Bundle | None = None
    helm_chart: Chart | None = None

    @property
    def source(self) -> Inline | Http | Git | Image | Bundle | Chart | None:
        return (
            self.inline
            or self.http
            or self.git
            or self.image
            or self.imgpkg_bundle
            or self.helm_chart
        )


class Version(_Spec):
    version: str = ""


class Apis(_Spec):
    group_versions: list[str] = []


class DownwardItem(_Spec):
    name: str = ""
    field_path: str = ""
    kubernetes_version: Version | None = None
    kapp_controller_version: Version | None = None
    kubernetes_apis: Apis | None = msgspec.field(default=None, name="kubernetesAPIs")


class Downward(_Spec):
    items: list[DownwardItem] = []


class ValuesSource(_Spec):
    secret_ref: Ref | None = None
    config_map_ref: Ref | None = None
    path: str = ""
    downward: Downward | None = msgspec.field(default=None, name="downwardAPI")


class Ytt(_Spec):
    ignore_unknown_comments: bool = False
    paths: list[str] = []
    inline: Inline | None = None
    file_marks: list[str] = []
    values_from: list[ValuesSource] = []


class Helm(_Spec):
    name: str = ""
    namespace: str = ""
    path: str = ""
    kubernetes_version: Version | None = None
    kubernetes_apis: Apis | None = msgspec.field(default=None, name="kubernetesAPIs")
    values_from: list[ValuesSource] = []


class Kbld(_Spec):
    paths: list[str] = []


class Cue(_Spec):
    paths: list[str] = []
    input_expression: str = ""
    output_expression: str = ""
    values_from: list[ValuesSource] = []


class PrivateKeys(_Spec):
    private_keys_secret_ref: Ref | None = None


class Sops(_Spec):
    paths: list[str] = []
    age: PrivateKeys | None = None
    pgp: PrivateKeys | None = None


class TemplateStep(_Spec):
    ytt: Ytt | None = None
    kbld: Kbld | None = None
    helm_template: Helm | None = None
    sops: Sops | None = None
    cue: Cue | None = None


class RawOptions(_Spec):
    raw_options: list[str] = []


class KappDeploy(RawOptions):
    into_ns: str = ""
    map_ns: list[str] = []
    inspect: RawOptions | None = None
    delete: RawOptions | None = None


class DeployEntry(_Spec):
    kapp: KappDeploy | None = None


class KubeconfigRef(Ref):
    key: str = ""


class Cluster(_Spec):
    namespace: str = ""
    kubeconfig_secret_ref: KubeconfigRef | None = None


class Identity(_Spec):
    """The fields that Apps and PackageInstalls share."""

    service_account_name: str = ""
    cluster: Cluster | None = None
    default_namespace: str = ""


def parse(value: object, shape: type[T], field: str) -> T:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise DeliveryError(f"Invalid {field}: {error}") from None


def not_a_flag(value: str, field: str) -> str:
    """Return `value`, which is about to become a program's argument."""
    if value.startswith("-"):
        raise DeliveryError(f"Invalid {field} '{value}': it begins with '-', and looks like a flag")
    return value
