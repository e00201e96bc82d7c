axes:
  when_run:
    december: {as_of: 2025-12-15}
    january: {as_of: 2026-01-09}
pip: [numpy==2.2.6, matplotlib==3.9.0]
suites: {unit: tests}
