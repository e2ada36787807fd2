"""Maps the repository root to the package `kubeloop`. Everything else is in setup.cfg."""

from setuptools import find_namespace_packages, setup

# A top-level folder ships once it is named here; its subfolders and data files follow.
SHIPPED = [
    "client",
    "cmd",
    "controllers",
    "delivery",
    "informers",
    "machinery",
    "manager",
    "policy",
    "testing",
    "workqueue",
]
DATA = ["*.yaml", "*.css", "*.tmpl"]

folders = find_namespace_packages(
    include=[*SHIPPED, *(f"{top}.*" for top in SHIPPED)], exclude=["*.__pycache__"]
)
packages = [f"kubeloop.{folder}" for folder in folders]

setup(
    script_name="setup.py",  # or this file would ship as kubeloop.setup
    package_dir={"kubeloop": "."},
    packages=["kubeloop", *packages],
    package_data={"kubeloop": ["py.typed"], **dict.fromkeys(packages, DATA)},
)
