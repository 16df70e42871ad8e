# docs/runner.md lists every key. ${NAME} comes from a line NAME=value in the file `secrets` beside this one.
cameras:
  - name: gate
    source: rtsp://admin:${GATE_PASSWORD}@gate.invalid:554/stream
    schedule: Mon-Sat 06:00-19:00
