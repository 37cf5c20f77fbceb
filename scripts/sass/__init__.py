"""Tools that compare GPU machine code: see docs/sass.md."""
