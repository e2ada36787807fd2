"""The debug page: a manager's status, and the stacks, CPU and heap of its process.

It stands in for Go's net/http/pprof. It has no authentication, and shows names and error texts,
but never a variable's value or an object's contents.
"""
