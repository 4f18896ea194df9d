"""memroll's trainer and local model server. The `memroll-trainer` command is the interface."""

__version__ = "0.1.0"
