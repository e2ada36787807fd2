"""Kyverno's controllers, a module each, built on the library's public API alone.

They are public through their programs' flags only.
"""
