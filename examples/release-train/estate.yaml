# All that a workflow may touch. The plan's hash covers each action, and the contents of its script.
actions:
  pack:
    command: [./release.sh, pack]
    idempotent: true # packing twice does no harm, so it may be repeated after a crash
  publish:
    command: [./release.sh, publish]
schedules:
  pack: {action: pack}
  publish: {action: publish}
