"""The papers' figures and the benchmarks. `python -m experiments --help` says how to run them."""
