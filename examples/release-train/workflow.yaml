name: release-train
description: Pack the app, let it soak, and publish it once someone opens the gate.
steps:
  - ref: announce
    kind: eventing-emit
    config: {label: starting}
  - ref: pack
    kind: schedule-fire
    config: {schedule_id: pack}
    depends_on: [announce]
  - ref: soak
    kind: wait
    config: {seconds: 2}
    depends_on: [pack]
  - ref: hold
    kind: approval-gate
    config: {reason: release window}
    depends_on: [soak]
  - ref: publish
    kind: schedule-fire
    config: {schedule_id: publish}
    depends_on: [hold]
