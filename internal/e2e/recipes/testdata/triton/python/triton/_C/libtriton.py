# The real one is compiled.
