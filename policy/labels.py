"""Kyverno's labels, which tie a generated object to its policy, trigger and source."""

MANAGED_BY = "app.kubernetes.io/managed-by"
MANAGER = "kyverno"  # the value of MANAGED_BY

PREFIX = "generate.kyverno.io/"

POLICY_NAME = PREFIX + "policy-name"
POLICY_NAMESPACE = PREFIX + "policy-namespace"
RULE_NAME = PREFIX + "rule-name"

TRIGGER_GROUP = PREFIX + "trigger-group"
TRIGGER_VERSION = PREFIX + "trigger-version"
TRIGGER_KIND = PREFIX + "trigger-kind"
TRIGGER_NAMESPACE = PREFIX + "trigger-namespace"
TRIGGER_UID = PREFIX + "trigger-uid"

SOURCE_GROUP = PREFIX + "source-group"
SOURCE_VERSION = PREFIX + "source-version"
SOURCE_KIND = PREFIX + "source-kind"
SOURCE_NAMESPACE = PREFIX + "source-namespace"
SOURCE_UID = PREFIX + "source-uid"

# Old releases wrote these in place of the uids. They are read, and never written.
TRIGGER_NAME = PREFIX + "trigger-name"
SOURCE_NAME = PREFIX + "source-name"

# On a source, and so on its copies. The value is empty.
CLONE_SOURCE = PREFIX + "clone-source"
