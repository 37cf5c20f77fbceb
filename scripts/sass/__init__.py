"""Tools that compare GPU machine code: see scripts/sass/README.md."""
