images:
  quickstart:
    args: {PYTHON_VERSION: 3.11}
    include: [requirements.txt]
