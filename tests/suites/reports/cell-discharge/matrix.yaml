framework: jax
pip: [jax==0.6.2, jaxlib==0.6.2, numpy==2.2.6]
suites: {unit: tests}
