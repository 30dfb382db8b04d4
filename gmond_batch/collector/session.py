"""The collector as the module's child. docs/design.rst describes the lines that they exchange."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator, Mapping
from typing import Any, Optional

from gmond_batch import backends
from gmond_batch.collector import claim
from gmond_batch.collector.log import Log
from gmond_batch.collector.loop import Loop
from gmond_batch.collector.poller import Outcome
from gmond_batch.collector.pusher import Pusher
from gmond_batch.errors import Error, SettingError
from gmond_batch.ganglia import conf, describe
from gmond_batch.metrics.catalogue import Level, Sample
from gmond_batch.metrics.samples import blanks
from gmond_batch.settings import Settings, sift

PROTOCOL = 1


class Line:
    """Our two ends of the pipes to the module."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        self.incoming = incoming
        self._outgoing = open(outgoing, "w", closefd=False)  # noqa: SIM115
        self._unread = b""

    def send(self, kind: str, **fields: Any) -> None:
        message = {"protocol": PROTOCOL, "type": kind, **fields}
        print(json.dumps(message, separators=(",", ":")), file=self._outgoing, flush=True)

    def log(self, level: str, text: str) -> None:
        self.send("log", level=level, text=text)

    def receive(self) -> Iterator[dict[str, Any]]:
        """The messages that one read completes. Raises `EOFError` when the module hangs up."""
        data = os.read(self.incoming, 1 << 16)
        if not data:
            raise EOFError
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            try:
                message = json.loads(line)
                version = message["protocol"]
            except (ValueError, KeyError, TypeError):
                raise SettingError("collect is started by the module, not by hand") from None
            if version != PROTOCOL:
                raise SettingError("the module is newer than this program; install both again")
            yield message


def serve(line: Line) -> None:
    """Work for the module until it hangs up."""
    try:
        inbox: list[dict[str, Any]] = []
        while not inbox:
            inbox += line.receive()
        Session(line, inbox[0].get("params", {}), inbox[0].get("terminal", False)).run(inbox[1:])
    except (EOFError, BrokenPipeError):
        pass


class Session:
    def __init__(self, line: Line, params: Mapping[str, str], terminal: bool) -> None:
        self._line = line
        self._terminal = terminal
        usable, complaints = sift(params)
        settings = Settings().with_params(usable)
        if terminal and not complaints and not settings.names_a_source:
            settings = backends.with_detected(settings, lambda found: line.log("info", found))
        self._settings = settings
        self._log = Log(line.log, settings.log_level)
        for complaint in complaints:
            self._log.say("error", complaint)
        self._chosen = self._backends()
        self._loop = Loop(self._chosen, settings, self._log)
        self._beat = min(max(settings.refresh_rate, 1), 5)
        self._claims = claim.Claims()
        self._pusher: Optional[Pusher] = None
        #: The names whose values the module gets: those offered, later those registered.
        self._wanted: set[str] = set()
        #: The backends of which a poll has been pushed.
        self._pushed: set[str] = set()
        self._registered = self._offered_all = False

    def run(self, inbox: list[dict[str, Any]]) -> None:
        self._heartbeat()
        self._offer()
        self._loop.start()
        beat_due = health_due = time.monotonic()
        while True:
            for message in inbox:
                if "registered" in message:
                    self._take_over(message["registered"])
            outcomes, readable = self._loop.wait(beat_due - time.monotonic(), self._line.incoming)
            inbox = list(self._line.receive()) if readable else []
            for outcome in outcomes:
                self._offer(first=outcome)
                self._deliver(outcome)
            if (now := time.monotonic()) >= beat_due:
                beat_due = now + self._beat
                self._heartbeat()
                if self._registered:
                    self._claim()
                if self._registered and now >= health_due:
                    health_due = now + self._settings.refresh_rate
                    self._push_health()

    def _backends(self) -> dict[str, backends.Backend]:
        chosen = backends.connect(self._settings)
        for name in list(chosen):
            # Even registering would publish NaN over the figures of a running service.
            if not self._terminal and (pid := claim.holder(claim.as_service(name))) is not None:
                self._log.say("error", claim.refusal(name, pid))
                del chosen[name]
        if self._settings.job_metrics != "off" and not self._settings.push:
            self._log.say("warning", "job_metrics needs push = yes, as gmond's strings are short")
        return chosen

    def _heartbeat(self) -> None:
        self._line.send("heartbeat", patience=5 + 5 * self._beat)

    # Until gmond's first callback

    def _offer(self, first: Optional[Outcome] = None) -> None:
        """Tell the module what to register, should it stop waiting now."""
        if self._registered or self._offered_all:
            return
        known, settings = self._loop.samples(), self._settings
        self._offered_all = len(self._loop.latest) == len(self._loop.names)
        if settings.push:
            # The module has one metric of its own.
            chosen = describe.worth_registering(known, max(settings.max_registered - 1, 0))
        else:
            health = (s for name in self._loop.names for s in blanks(name, Level.HEALTH))
            chosen = list({s.name: s for s in (*health, *known)}.values())
        self._wanted.update(sample.name for sample in chosen)
        # Values go first, so that gmond's first callback finds them.
        if first:
            self._report(first)
        metrics = [] if self._terminal else list(map(describe.descriptor, chosen))
        self._line.send("offer", metrics=metrics, complete=self._offered_all)

    # From then on

    def _take_over(self, registered: list[str]) -> None:
        self._wanted, self._registered = set(registered), True
        self._claim()
        self._check_buffer()
        for name, latest in self._loop.latest.items():
            standing = self._loop.standing(name)
            if standing and standing is not latest:
                self._deliver(standing)
            self._deliver(latest)

    def _claim(self) -> None:
        for name in self._loop.names:
            pid = self._claims.take(name)
            self._log.state(f"{name} claim", None if pid is None else claim.refusal(name, pid))
            if pid is None:
                self._loop.paused.discard(name)
            elif name not in self._loop.paused:
                self._loop.paused.add(name)
                self._line.send("result", backend=name, ok=False, age=0, lifetime=0, values={})

    def _check_buffer(self) -> None:
        try:
            buffer = conf.read(self._settings.gmond_conf).buffer
        except Error:
            return  # Whoever needs the file more will say so.
        needed = conf.buffer_for(len(self._wanted))
        if buffer is not None and buffer < needed:
            self._log.say(
                "warning",
                f"gmond will lose some of {len(self._wanted)} registered metrics, and of its own: "
                f"set buffer = {2 * needed} in its udp_recv_channel, and net.core.rmem_max as high",
            )

    def _deliver(self, outcome: Outcome) -> None:
        if outcome.backend in self._loop.paused:
            return
        self._report(outcome)
        if pusher := self._ready_pusher():
            name = outcome.backend
            pusher.push_health(name, self._loop.health(name), self._settings.refresh_rate)
            if outcome.samples is not None:
                pusher.push(outcome)
            if name not in self._pushed and not outcome.ok:
                pusher.withdraw(name, self._unknown_totals(name))
            self._pushed.add(name)

    def _unknown_totals(self, name: str) -> list[Sample]:
        """Before a restart these may have been registered, which no other gmond ever expires."""
        backend = self._chosen[name]
        totals = [] if backend.per_host else blanks(name, Level.CLUSTER)
        # A name that was never published would leave an empty RRD file behind.
        if not backend.books_memory:
            totals = [s for s in totals if not s.stat.key.startswith("memory_")]
        if not self._settings.reads_maui:
            totals = [s for s in totals if not s.stat.key.startswith(("reserved_", "maui_"))]
        known = {sample.name for sample in self._loop.samples()}
        return [s for s in blanks(name, Level.HEALTH) + totals if s.name not in known]

    def _report(self, outcome: Outcome) -> None:
        values = None
        if outcome.samples is not None:
            wanted = (s for s in outcome.samples if self._terminal or s.name in self._wanted)
            values = {sample.name: sample.value for sample in wanted}
        health = self._loop.health(outcome.backend)
        self._line.send(
            "result",
            backend=outcome.backend,
            ok=outcome.ok,
            age=time.monotonic() - outcome.ended,
            lifetime=outcome.lifetime,
            health={s.name: s.value for s in health if s.stat.key not in ("poll_ok", "poll_age")},
            values=values,
        )

    def _push_health(self) -> None:
        """Also between polls, so that a poll that hangs shows."""
        if pusher := self._ready_pusher():
            for name in set(self._loop.names) - self._loop.paused:
                pusher.push_health(name, self._loop.health(name), self._settings.refresh_rate)

    def _ready_pusher(self) -> Optional[Pusher]:
        if not self._registered or not self._settings.push:
            return None
        try:
            self._pusher = self._pusher or Pusher(self._settings.gmond_conf, self._wanted)
            trouble = self._pusher.trouble
        except Error as error:
            trouble = f"only registered metrics are published: {error}"
        self._log.state("push", trouble, mended="pushing works again")
        return self._pusher
