import sample


def test_polluter():
    sample.SEEN.append(1)


def test_bystander():
    pass


def test_victim():
    assert not sample.SEEN
