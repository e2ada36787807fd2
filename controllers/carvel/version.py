"""The release of kapp-controller that this one behaves as.

Packages constrain it with `kappControllerVersionSelection` and templates read it through the
downward API, so it is upstream's number and not kubeloop's.
"""

CONTROLLER_VERSION = "0.53.0"
