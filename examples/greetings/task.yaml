name: greetings
input_schema:
  type: object
  required: [people]
main:
  - foreach:
      in: $ _.people
      do:
        tool: echo
        arguments:
          greeting: Hello
          to: $ _.name
