"""The kinds that kapp-controller serves, stores and reads."""

from ...machinery import Kind

APP = Kind("kappctrl.k14s.io/v1alpha1", "App")
PACKAGE_INSTALL = Kind("packaging.carvel.dev/v1alpha1", "PackageInstall")
PACKAGE_REPOSITORY = Kind("packaging.carvel.dev/v1alpha1", "PackageRepository")

# The aggregated API serves these two, and stores them as the two after.
PACKAGE = Kind("data.packaging.carvel.dev/v1alpha1", "Package")
PACKAGE_METADATA = Kind("data.packaging.carvel.dev/v1alpha1", "PackageMetadata")
INTERNAL_PACKAGE = Kind("internal.packaging.carvel.dev/v1alpha1", "InternalPackage")
INTERNAL_PACKAGE_METADATA = Kind(
    "internal.packaging.carvel.dev/v1alpha1", "InternalPackageMetadata"
)

API_SERVICE = Kind("apiregistration.k8s.io/v1", "APIService")
CONFIG_MAP = Kind("v1", "ConfigMap")
NAMESPACE = Kind("v1", "Namespace")
SECRET = Kind("v1", "Secret")
SERVICE_ACCOUNT = Kind("v1", "ServiceAccount")
