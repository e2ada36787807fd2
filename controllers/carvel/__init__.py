"""Carvel's kapp-controller. Public through the flags of `kubeloop-kapp-controller` only.

`app` runs Apps, `packaging` runs PackageInstalls and PackageRepositories, and `apiserver` serves
Packages. The modules beside them are what they share.
"""
