class TestFlow:
    steps = []  # noqa: RUF012

    def test_create(self):
        self.steps.append("created")

    def test_read(self):
        assert self.steps == ["created"]
