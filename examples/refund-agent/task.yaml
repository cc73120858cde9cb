name: refund
input_schema: {type: object, required: [ticket], properties: {ticket: {type: string}}}
tools:
  - name: ask_customer
    type: function
    description: Ask the customer a question, and wait for the answer.
    function:
      parameters: {type: object, required: [question], properties: {question: {type: string}}}
main:
  - prompt:
      - role: system
        content: You handle support tickets. Look the order up before you refund it, and never refund more than was paid.
      - role: user
        content: $ _.ticket
    settings: {model: local, max_tokens: 300}
    tools: [find_order, refund, ask_customer]
    auto_run_tools: true
    max_turns: 8
    unwrap: true
