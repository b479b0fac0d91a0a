"""Stream statistics and timing rules, for /diagnostics, `doctor` and `inspect`."""
