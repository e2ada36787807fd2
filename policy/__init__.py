"""Kyverno's generate and mutate rules as pure functions: objects in, intended writes out.

Compile a policy once, and evaluate its rules from any thread. Whatever a rule needs beyond its
trigger comes through the Protocols in `lookups`. Nothing here writes to a cluster.
"""

from . import globs, labels
from .autogen import with_autogen
from .compiler import check_edit, compile_policy
from .engine import Engine, Evaluation
from .errors import LimitExceeded, PolicyError
from .exceptions import compile_exception
from .generate import resource_of, source_resources
from .images import parse_image
from .kinds import KindSelector
from .lookups import ContextSources, LookupFailed, Manifest, Objects, Resource, Service
from .model import (
    Downstream,
    Form,
    Generated,
    OutOfBounds,
    Policy,
    PolicyException,
    Presets,
    Problem,
    Rule,
    Settings,
    Skipped,
    SourceMissing,
    Target,
    TargetMissing,
    Targets,
    Trigger,
    Unavailable,
)
from .mutate import PLACEHOLDER, dry_patch, each_patch
from .regexes import regex_matches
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
    "parse_image",
    "regex_matches",
    "resource_of",
    "source_resources",
    "with_autogen",
]
