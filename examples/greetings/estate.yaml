actions:
  echo:
    command: [cat] # a command gets its arguments as JSON on standard input
    idempotent: true
