# The build only needs this file to exist.
