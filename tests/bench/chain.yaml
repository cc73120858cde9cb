name: chain
main:
  - foreach:
      in: $ range(10)
      do:
        tool: sink
        arguments: {run: $ arguments.run, step: $ _}
