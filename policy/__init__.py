"""Kyverno's generate and mutate rules as pure functions: objects in, intended writes out.

Compile a policy once, and evaluate its rules from any thread. Whatever a rule needs beyond its
trigger comes through the Protocols in `lookups`. Nothing here writes to a cluster.
"""

from . import globs, labels
from .autogen import with_autogen
from .compiler import check_edit, compile_policy
from .dry_run import PLACEHOLDER, dry_patch
from .engine import Engine, Evaluation
from .errors import (
    LimitExceeded,
    LookupFailed,
    OutOfBounds,
    PolicyError,
    SourceMissing,
    TargetMissing,
    Unavailable,
)
from .expressions import regex_matches
from .generate import resource_of, source_resources
from .images import parse_image
from .kinds import KindSelector, no_such_kind
from .lookups import ContextSources, Objects, Resource, Service
from .manifests import Manifest
from .model import (
    Downstream,
    Form,
    Generated,
    Policy,
    PolicyException,
    Presets,
    Problem,
    Rule,
    Settings,
    Skipped,
    Target,
    Targets,
    Trigger,
)
from .mutate import each_patch
from .policy_exceptions import compile_exception
from .templates import has_variables

__all__ = [
    "PLACEHOLDER",
    "ContextSources",
    "Downstream",
    "Engine",
    "Evaluation",
    "Form",
    "Generated",
    "KindSelector",
    "LimitExceeded",
    "LookupFailed",
    "Manifest",
    "Objects",
    "OutOfBounds",
    "Policy",
    "PolicyError",
    "PolicyException",
    "Presets",
    "Problem",
    "Resource",
    "Rule",
    "Service",
    "Settings",
    "Skipped",
    "SourceMissing",
    "Target",
    "TargetMissing",
    "Targets",
    "Trigger",
    "Unavailable",
    "check_edit",
    "compile_exception",
    "compile_policy",
    "dry_patch",
    "each_patch",
    "globs",
    "has_variables",
    "labels",
    "no_such_kind",
    "parse_image",
    "regex_matches",
    "resource_of",
    "source_resources",
    "with_autogen",
]
