name: summarise
input_schema: {type: object, required: [docs], properties: {docs: {type: array}}}
main:
  - over: $ _.docs
    map: {workflow: one}
    on_error: continue
one:
  - prompt: "Summarise this in one sentence: {_.text}"
    settings: {model: local, max_tokens: 60}
    unwrap: true
  - evaluate:
      document: $ inputs[0].name
      summary: $ _
