version: 1
network:
  allow:
    - always.test
