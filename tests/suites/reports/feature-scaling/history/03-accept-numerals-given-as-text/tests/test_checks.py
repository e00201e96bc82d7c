from prep import checks


def test_text():
    assert checks.as_table([["1.5", "2"]]).tolist() == [[1.5, 2]]
