axes:
  deps:
    old: {pip: [flask==2.2.2, werkzeug==2.2.3]}
    new: {}
pip: [flask, werkzeug]
suites: {tests: test_quote.py}
