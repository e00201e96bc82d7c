from .checks import as_table


def centre(values):
    table = as_table(values)
    return table - table.mean(axis=0)
