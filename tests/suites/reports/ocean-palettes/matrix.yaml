python: "3.10"
as_of: 2023-01-15
pip: [numpy, matplotlib]
suites: {unit: tests}
