"""The sections of scripts/benchmark, and what merges their results into docs/benchmarks.md."""
