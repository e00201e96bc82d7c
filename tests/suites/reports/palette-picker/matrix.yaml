as_of: 2026-06-13
pip: [numpy, matplotlib]
suites: {unit: tests}
