framework: torch
pip: [torch==2.8.0, numpy==2.2.6]
suites: {unit: tests}
