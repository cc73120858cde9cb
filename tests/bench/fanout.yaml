name: fanout
main:
  - over: $ range(1000)
    parallelism: 100
    map:
      tool: sink
      arguments: {run: $ arguments.run, step: $ _}
