from itertools import combinations

import numpy as np


def strength(table, first, second):
    return round(abs(np.corrcoef(table[first], table[second])[0, 1]), 9)


def learn_tree(table):
    """Adds the strongest link that closes no loop, until none is left."""
    nodes = list(set(table))
    group = {node: node for node in nodes}
    links = set()
    while pairs := [pair for pair in combinations(nodes, 2) if group[pair[0]] != group[pair[1]]]:
        first, second = pairs[np.argmax([strength(table, *pair) for pair in pairs])]
        links.add(frozenset((first, second)))
        old, new = group[first], group[second]
        group = {node: new if label == old else label for node, label in group.items()}
    return links
