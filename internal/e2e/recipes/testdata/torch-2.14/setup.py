raise SystemExit("setup.py builds no wheel any more: use pip, or python -m build")
