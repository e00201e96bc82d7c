"""Leads: where to look for a set-up in which the test behaves otherwise.

A lead only proposes set-ups. The oracle tries them, and the minimiser finds what it is about one that matters.
"""

from benchgrid.causes.leads import chance, gpu, machines, other_tests, past, places, settings, their_setup
from benchgrid.causes.leads.base import AfterCause, Behaviour, Lead, Likelihood

_PASSES, _IS_FLAKY, _FAILS, _IS_HUNTED = Behaviour
_REMOTE, _GUESS, _LIKELY = Likelihood.REMOTE, Likelihood.GUESS, Likelihood.LIKELY
_OFTEN = 0.45

LEADS = (
    Lead(other_tests.own_earlier_runs, {_PASSES: _LIKELY, _IS_FLAKY: _LIKELY}),
    Lead(their_setup.their_setup, {_PASSES: _LIKELY, _IS_FLAKY: _GUESS}, by_clues=their_setup.likelihood),
    Lead(
        machines.machine_where_it_failed,
        {_PASSES: _LIKELY, _IS_FLAKY: _GUESS},
        by_clues=their_setup.likelihood_at_home,
    ),
    Lead(other_tests.orders_in_which_it_passed, {_FAILS: _LIKELY, _IS_FLAKY: _GUESS}, least_rate=_OFTEN),
    Lead(places.causes_of_other_tests, {_IS_FLAKY: _LIKELY}),
    Lead(chance.fills, dict.fromkeys(Behaviour, _LIKELY), by_clues=chance.likelihood_of_garbage),
    Lead(other_tests.neighbours, {_PASSES: _LIKELY, _IS_FLAKY: _GUESS}),
    Lead(settings.harsher_settings, {_IS_HUNTED: _LIKELY}),
    Lead(other_tests.orders_in_which_it_failed, {_PASSES: _LIKELY, _IS_HUNTED: _LIKELY, _IS_FLAKY: _LIKELY}),
    Lead(past.base_of_change, {_FAILS: _LIKELY, _IS_FLAKY: _GUESS}, AfterCause.MORE_OF_IT),
    Lead(gpu.switches, {_FAILS: _LIKELY, _IS_FLAKY: _LIKELY}, by_clues=gpu.likelihood),
    Lead(places.places_where_it_passed, {_FAILS: _LIKELY, _IS_FLAKY: _LIKELY}, AfterCause.MORE_OF_IT),
    Lead(their_setup.our_other_cells, {_FAILS: _LIKELY}, by_clues=their_setup.likelihood),
    Lead(chance.seeds, {_IS_FLAKY: _LIKELY}),
    Lead(chance.hash_seeds, {_IS_FLAKY: _LIKELY}),
    Lead(machines.settings_where_it_passed, {_FAILS: _LIKELY, _IS_FLAKY: _GUESS}, AfterCause.MORE_OF_IT),
    Lead(past.earlier_run, {_FAILS: _LIKELY, _IS_FLAKY: _REMOTE}, AfterCause.MORE_OF_IT, least_rate=_OFTEN),
    Lead(machines.environments_where_it_passed, {_FAILS: _LIKELY, _IS_FLAKY: _REMOTE}, least_rate=_OFTEN),
    Lead(past.other_releases, {_FAILS: _LIKELY}),
    Lead(settings.suggested_changes, {_FAILS: _LIKELY}, by_clues=settings.likelihood_of_a_setting),
    Lead(other_tests.neighbours_with_another_failure, {_PASSES: _GUESS}),
    Lead(machines.moment_when_it_failed, {_PASSES: _GUESS}),
    Lead(
        chance.more_processes,
        {_PASSES: _GUESS, _IS_HUNTED: _GUESS},
        by_clues=their_setup.likelihood_of_a_rare_flake,
    ),
    Lead(places.places_where_it_failed_too, {_IS_FLAKY: _GUESS}),
    Lead(other_tests.usual_order, {_FAILS: _GUESS, _IS_FLAKY: _GUESS}, least_rate=_OFTEN),
    Lead(places.places_with_their_orders, {_FAILS: _GUESS}),
    Lead(settings.plain_setup, {_FAILS: _GUESS, _IS_FLAKY: _GUESS}),
    Lead(
        past.earlier_dates,
        {_FAILS: _LIKELY, _IS_FLAKY: _GUESS},
        least_rate=_OFTEN,
        by_clues=past.likelihood_of_a_release,
    ),
    Lead(past.earlier_pythons, {_FAILS: _GUESS}),
    Lead(settings.single_changes, {_FAILS: _GUESS, _IS_FLAKY: _GUESS}),
    Lead(chance.other_hash_seeds, {_FAILS: _GUESS, _IS_FLAKY: _GUESS}),
    Lead(chance.more_repeats, {_IS_HUNTED: _REMOTE}),
    Lead(
        past.earlier_commits,
        {_FAILS: _LIKELY, _IS_FLAKY: _REMOTE},
        least_rate=_OFTEN,
        by_clues=past.likelihood_of_a_commit,
    ),
    Lead(past.unexplained_pass, {_FAILS: _REMOTE}),
    Lead(settings.conditions, {}, AfterCause.CONDITIONS),
)
"""Of those that are equally likely, the earlier is followed first."""
