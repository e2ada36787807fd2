"""A package, so that pytest ends the package-scoped servers when these tests are over."""
