"""The one reader of past runs. Other packages start at `stored_runs`.

`catalog` finds the runs, `records` condenses each, and `index` caches those records. `lineage` picks those that led
up to a commit, `timelines` lines them up for each test, and `states`, `episodes`, `changes` and `creep` judge what they
show. `review` gathers that for the `history` command, and `ages` for a run's own report.
"""
