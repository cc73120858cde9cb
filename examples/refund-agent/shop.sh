#!/bin/sh
# A stand-in for a shop: every order was charged twice, and a refund is a line in a file.
set -eu

case $1 in
find) echo '{"charges": [{"amount": 80, "currency": "USD"}, {"amount": 80, "currency": "USD"}]}' ;;
refund)
    cat >>refunds.jsonl
    echo "{\"id\": \"$COUNTERSIGN_IDEMPOTENCY_KEY\"}"
    ;;
esac
