"""Run pytest suites across a matrix of environments. The only public module is `benchgrid.nox`."""

__version__ = "0.2.0"
