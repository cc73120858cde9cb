models:
  local:
    base_url: http://127.0.0.1:8080/v1
    price: {input: 2.5, output: 10} # made up, so that budgets have something to count
actions:
  find_order:
    description: Look up what was paid for an order.
    command: [./shop.sh, find]
    idempotent: true
    input_schema: {type: object, required: [order], properties: {order: {type: string}}}
  refund:
    description: Pay part or all of an order back, in dollars.
    command: [./shop.sh, refund]
    approval: {when: $ _.amount > 50}
    amount: $ _.amount
    input_schema:
      type: object
      required: [order, amount]
      additionalProperties: false
      properties:
        order: {type: string}
        amount: {type: number, exclusiveMinimum: 0}
