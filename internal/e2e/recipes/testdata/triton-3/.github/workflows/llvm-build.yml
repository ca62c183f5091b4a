jobs:
  build:
    strategy:
      matrix:
        config:
          - {runner: 'Ubuntu 22.04', arch: 'x64'}
