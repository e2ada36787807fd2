"""What one tenant's policy or object may cost. Past any of these comes a LimitExceeded.

Each is far above real use. For scale: etcd stores no object over 1.5 MiB, and the controller's
pod has 128 MiB. Sizes count characters; times are seconds.
"""

_MIB = 2**20

# Maps and lists inside each other. The deepest CRDs reach about 50, and Python's stack must hold
# a few frames for each level.
MAX_DOCUMENT_DEPTH = 128
# What YAML aliases may add to a file. Ten lines of aliases can stand for a billion values.
MAX_ALIAS_SIZE = 4 * _MIB

# Variables inside variables. Policies use two or three.
MAX_VARIABLE_NESTING = 16
# Times that substituted text is scanned again. A variable that yields itself would never end.
MAX_RESCANS = 16
# One string, after substitution or from a function: twice what the API server takes in a request.
MAX_STRING_SIZE = 6 * _MIB

# foreach inside foreach. Policies use two or three, and the work multiplies with each.
MAX_FOREACH_DEPTH = 8
# The elements of all the foreach entries of one rule, for one trigger or target.
MAX_FOREACH_ELEMENTS = 10_000

# An expression's text, which may hold the result of a nested variable.
MAX_EXPRESSION_LENGTH = 256 * 1024
# Levels of an expression's syntax tree. Each `||` or `|` of a chain adds one.
MAX_EXPRESSION_DEPTH = 128
# All that the functions and multi-selects of one evaluation build: `[@, @]` doubles at each use.
MAX_EXPRESSION_OUTPUT = 32 * _MIB
# Processor time of one evaluation, so a busy machine does not count against it.
MAX_EXPRESSION_SECONDS = 5.0

# A regular expression's text, which is compiled in Python.
MAX_REGEX_LENGTH = 8 * 1024
# Its size with every repeat written out, as the matcher stores it.
MAX_REGEX_SIZE = 20_000
# Its groups inside each other.
MAX_REGEX_DEPTH = 32
# The size of its groups under `*` or `+`, times the text: the matcher remembers each round.
MAX_REGEX_STATE = 1_000_000
# Processor time for one match, or one replacement of all. The matcher backtracks, unlike RE2.
MAX_REGEX_SECONDS = 1.0

# A glob's stretch with `?` between two stars, times the text: it may be tried at every place.
MAX_GLOB_STEPS = 50_000_000
# Pairs that one set operator compares as globs. Items without wildcards do not count.
MAX_GLOB_PAIRS = 1_000_000

# Elements tried against templates, plus the size of their copies, in one strategic merge patch;
# or what `copy` operations and padding add in one JSON patch.
MAX_PATCH_GROWTH = 8 * _MIB

# Variables that turn up in the results of others, in one fragment. Each may yield many more.
MAX_RESCANNED_VARIABLES = 10_000
# The context entries of one rule, with those of its loops and targets.
MAX_CONTEXT_ENTRIES = 200
# Entries that are loading at once, each for the next. Every link takes a dozen stack frames.
MAX_CONTEXT_CHAIN = 32
# The objects generated for one trigger, or the patches applied to one target.
MAX_RULE_OUTPUT = 32 * _MIB
# Processor time of one rule for one trigger or target: many slow expressions add up.
MAX_RULE_SECONDS = 20.0
