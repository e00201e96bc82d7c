from .checks import as_table


def centre(values):
    table = as_table(values)
    return table - table.sum(axis=0) / len(table)


def to_unit_range(values):
    table = as_table(values)
    low, high = table.min(axis=0), table.max(axis=0)
    return (table - low) / (high - low)
