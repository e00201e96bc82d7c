"""Takes one cell from its image to its last result."""

import contextlib
import os
import time
from contextlib import AbstractContextManager
from dataclasses import asdict

from benchgrid.engines.protocol import Build, Environment
from benchgrid.errors import BenchgridError, CancelledError, tail
from benchgrid.execution.budget import Need
from benchgrid.files import digest
from benchgrid.hardware import claims, gpus
from benchgrid.hardware.switches import NoCapError
from benchgrid.matrix.cell import Suite
from benchgrid.results import store
from benchgrid.results.store import Event
from benchgrid.runner.connection import Connection, connect
from benchgrid.runner.job import Context, Job
from benchgrid.runner.logbook import Logbook
from benchgrid.runner.progress import Progress
from benchgrid.runner.suites import SuiteRunner


class _UnavailableError(Exception):
    pass


class Attempt:
    def __init__(self, job: Job, context: Context) -> None:
        self._job, self._context, self._cell = job, context, job.cell
        self._logbook = Logbook(context.folder, job.cell.name, context.listener)
        self._earlier = store.read_events(self._logbook.folder)
        self._facts: Event = {}
        self._has_begun = False

    def run(self) -> None:
        started = time.monotonic()
        try:
            with self._logbook.opened():
                self._try()
                if self._has_begun:
                    self._logbook.record({"event": "end", "seconds": round(time.monotonic() - started, 2)})
        except CancelledError:
            pass
        except OSError as error:
            self._logbook.tell(
                {"event": "unwritten", "reason": f"cannot write to {self._logbook.folder}: {error.strerror}."}
            )
        finally:
            self._logbook.tell({"event": "finished"})

    def _try(self) -> None:
        try:
            if self._job.refusal:
                self._refuse(self._job.refusal)
            else:
                self._execute()
        except CancelledError:
            raise
        except (_UnavailableError, NoCapError) as error:
            self._logbook.record({"event": "unavailable", "reason": str(error)})
        except (BenchgridError, OSError) as error:
            self._refuse({"event": "error", "reason": str(error)})

    def _refuse(self, event: Event) -> None:
        if not self._has_begun:
            self._begin(None)
        self._logbook.record(event)

    def _execute(self) -> None:
        context, job = self._context, self._job
        build = Build(self._logbook.folder / "build.log", context.cancel, self._logbook.say)
        with contextlib.ExitStack() as stack:
            with context.budget.hold(Need(1)):
                environment = stack.enter_context(context.engine.prepare(job.image, build))
            if not self._begin(environment):
                return
            self._logbook.say("waiting for a GPU" if job.fit.gpus else "waiting")
            gpu = stack.enter_context(gpus.borrow(job.fit.gpus, context.cancel))
            with context.budget.hold(Need.of(job.cell)):
                self._logbook.say("starting")
                connection = stack.enter_context(
                    connect(
                        job.cell, job.fit, gpu, context.engine, environment, context.snapshot, context.cancel
                    )
                )
                if not self._confirm(connection):
                    return
                runner = SuiteRunner(job, context, connection, self._logbook)
                rewritten = digest([environment.id, str(context.snapshot.root)])[:20]
                with connection.keeping_rewritten(rewritten), self._compile_cache(connection, environment):
                    for suite in self._suites():
                        runner.run(suite, benchmarks=False)
            timed = [
                suite for suite in self._suites() if self._logbook.progress.suites[suite.name].has_benchmarks
            ]
            if timed:
                self._logbook.say("waiting to have the machine to itself")
                with context.budget.hold(context.budget.everything):
                    for suite in timed:
                        runner.run(suite, benchmarks=True)

    def _begin(self, environment: Environment | None) -> bool:
        """Returns False if an earlier attempt with the same image, sources and arguments left nothing to do."""
        context, job, cell = self._context, self._job, self._cell
        suites = [asdict(suite) for suite in cell.suites]
        origin = {
            "image": job.image and job.image.name,
            "environment": environment and os.path.basename(environment.id),
            "lock": job.image.lock.digest if job.image else environment and environment.id,
            "sources": context.snapshot.digest,
            "settings": digest([cell.values, cell.changes.env, [s.env for s in cell.suites], cell.network]),
            "commit": context.snapshot.commit,
            "dirty": context.snapshot.is_dirty,
        }
        request = context.request
        asked = [suites, cell.memory, request.pytest_args, request.repeat, request.fresh, request.shuffle]
        same = [origin[name] for name in ("environment", "lock", "sources", "settings")]
        fingerprint = digest([same, asked, job.fit.stand_ins, context.engine.host().model])
        earlier = self._earlier[0].get("fingerprint") if self._earlier else None
        if environment is None and earlier and self._earlier[0]["origin"]["sources"] == origin["sources"]:
            fingerprint = earlier  # A build that fails now takes nothing from the results so far.
        if fingerprint == earlier:
            self._logbook.progress = Progress(self._earlier)
        elif any(event["event"] == "result" for event in self._earlier):
            self._logbook.say("starting over: its image, sources or arguments have changed")
        begin = {
            "event": "begin",
            "fingerprint": fingerprint,
            "engine": context.engine.name,
            "origin": origin,
            "stand_ins": list(job.fit.stand_ins),
            "notes": list(job.notes),
            "expect": [asdict(expectation) for expectation in cell.expectations],
            "rerun": list(job.rerun),
        }
        last = next((event for event in reversed(self._earlier) if event["event"] == "begin"), {})
        if (
            environment
            and self._logbook.progress.has_ended_well
            and not self._suites()
            and last["expect"] == begin["expect"]
        ):
            return False
        self._has_begun = True
        self._logbook.record(begin)
        return True

    def _compile_cache(
        self, connection: Connection, environment: Environment
    ) -> AbstractContextManager[None]:
        """Never for repeats, where it would hide a failure at compile time."""
        if not self._cell.compile_cache or self._context.request.repeat > 1:
            return contextlib.nullcontext()
        hardware = [self._facts.get(name) for name in ("cpu_model", "gpu", "driver")]
        settings = [self._cell.values, self._cell.changes.env, self._job.fit.stand_ins]
        return connection.keeping_compiled(digest([environment.id, hardware, settings])[:20])

    def _suites(self) -> list[Suite]:
        """Those with something left to do."""
        repeat = self._context.request.repeat
        return [
            suite
            for suite in self._cell.suites
            if not self._logbook.progress.suites[suite.name].is_complete(repeat)
        ]

    def _confirm(self, connection: Connection) -> bool:
        """Observes the cell under each set of variables that its suites use. Returns whether to run them."""
        self._logbook.say("checking its claims")
        for suite in {digest(suite.env): suite for suite in self._cell.suites}.values():
            seen = connection.observe(suite)
            facts = self._facts = seen["facts"]
            if seen["failure"]:
                # The tests still run, to show what the same fault does to them.
                self._logbook.record({"event": "observed", "facts": facts, "is_true": False})
                reason = f"the cell could not be confirmed: its first computation {seen['failure']}."
                self._logbook.record(
                    {"event": "error", "reason": f"{reason}\n{_first_and_last(seen['output'])}".strip()}
                )
                return bool(facts)
            if obstacle := claims.why_tf32_is_not_simulated(self._job.fit, facts):
                raise _UnavailableError(obstacle)
            broken = claims.broken(self._cell, self._job.fit, facts, connection.variables(suite))
            self._logbook.record({"event": "observed", "facts": facts, "is_true": not broken})
            if broken:
                self._logbook.record({"event": "untrue", "reason": "; ".join(broken)})
                return False
        return True


def _first_and_last(output: str) -> str:
    """A library's own complaint comes first, and the Python stack last."""
    lines = output.strip().splitlines()
    return tail("\n".join(lines if len(lines) <= 24 else [*lines[:12], "...", *lines[-11:]]))
