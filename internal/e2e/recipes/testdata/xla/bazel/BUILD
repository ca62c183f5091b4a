# This makes the folder a package.
