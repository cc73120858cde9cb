models:
  local:
    base_url: http://127.0.0.1:8080/v1
    price: {input: 2.5, output: 10} # made up, so that budgets have something to count
    max_concurrent: 2
