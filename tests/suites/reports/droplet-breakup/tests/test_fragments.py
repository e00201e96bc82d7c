from droplets import physics
from droplets.storage import Storage


def test_every_droplet_leaves_a_fragment():
    assert (physics.fragments(Storage.of(range(2, 25)), 2).data >= 1).all()


def test_storage_adds_in_place():
    total = Storage.of([1, 2])
    total += Storage.of([3, 4])
    assert total.data.tolist() == [4, 6]
