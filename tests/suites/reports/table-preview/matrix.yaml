axes:
  machine:
    ci:
      env: {CI: "true", TERM: dumb}
    desk:
      env: {TERM: xterm-256color, COLORTERM: truecolor, COLUMNS: 310, LINES: 70, PAGER: less}
pip: [numpy==2.2.6]
suites: {unit: tests}
