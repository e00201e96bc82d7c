"""Finds the cause of a failure by changing one thing at a time, the cheapest first."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchgrid.causes.answer import Answer, experiments_folder
from benchgrid.causes.conclusions import Untested
from benchgrid.causes.experiments import load_experiments
from benchgrid.causes.experiments.base import Cost, Experiment
from benchgrid.causes.find_failure import find_failure
from benchgrid.causes.investigation import Investigation
from benchgrid.causes.search.sampling import CannotRunError, OutOfTimeError
from benchgrid.causes.trial_runner import open_trial_runner
from benchgrid.engines.choose import EngineChoice
from benchgrid.matrix.cell import Matrix


@dataclass(frozen=True)
class FailureQuery:
    """How the user named a failure."""

    matrix: Matrix
    runs: Sequence[Path]
    """Where to look for it, the newest first."""
    test: str
    selectors: Sequence[str]
    engine: EngineChoice
    hunts: bool = False
    """Whether a test that has passed will do, to be made to fail."""


@dataclass(frozen=True)
class Observer:
    """Is told how an investigation goes."""

    on_start: Callable[[Investigation], None]
    on_trial: Callable[[str], None]
    notify: Callable[[str], None]


def why(
    query: FailureQuery, seconds: float, observer: Observer, single_command: Callable[[str], list[str]]
) -> tuple[Answer, str]:
    """Investigates a failure within a time budget. Returns the answer, and a command that shows the failure."""
    with open_investigation(query, observer) as investigation, investigation.runner.within(seconds):
        answer = run_experiments(investigation, load_experiments())
    command = answer.command(single_command(investigation.failure.cell.name))
    answer.store(command)
    return answer, command


def run_experiments(investigation: Investigation, experiments: Iterable[Experiment]) -> Answer:
    """Runs the cheapest experiment that applies, again and again, and after a final cause only its follow-ups."""
    answer, remaining = Answer(investigation), sorted(experiments, key=lambda experiment: experiment.cost)

    def is_due(experiment: Experiment) -> bool:
        is_over = bool(answer.cause and answer.cause.is_final)
        return (experiment.cost is Cost.FOLLOW_UP or not is_over) and experiment.applies(investigation)

    is_announced = False
    try:
        while experiment := next(filter(is_due, remaining), None):
            if experiment.cost is Cost.FOLLOW_UP and answer.cause and not is_announced:
                investigation.runner.notify(f"So far: {answer.cause.summary} The remaining runs look deeper.")
                is_announced = True
            remaining.remove(experiment)
            for conclusion in experiment.run(investigation):
                answer.add(conclusion)
        answer.is_complete = True
    except CannotRunError as error:
        answer.add(Untested(f"{investigation.failure.cell.name}, where it failed: {error}"))
    except OutOfTimeError:
        answer.add(
            Untested("the remaining experiments: the time ran out. The same command goes on from here")
        )
    return answer


@contextlib.contextmanager
def open_investigation(query: FailureQuery, observer: Observer) -> Iterator[Investigation]:
    """Finds a failure in the stored runs, and gives the means to run its test as that run did."""
    failure = find_failure(query.matrix, query.runs, query.test, query.selectors, hunts=query.hunts)
    matrix = failure.matrix
    recorded = EngineChoice(failure.record.engine, failure.request.python)
    engine = query.engine.or_as_recorded(recorded).open(matrix.cells[0].base)
    folder, stand_ins = experiments_folder(failure), failure.record.stand_ins
    with open_trial_runner(matrix, engine, folder, observer.on_trial, stand_ins) as runner:
        investigation = Investigation(runner, failure)
        observer.on_start(investigation)
        yield investigation
