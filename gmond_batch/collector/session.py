"""Run the collector as the child process of gmond's module."""

from __future__ import annotations

import signal
import time
from collections.abc import Mapping
from typing import Any

from gmond_batch import backends
from gmond_batch.collector import claim, outputs
from gmond_batch.collector.identity import Identity, Role
from gmond_batch.collector.log import Log
from gmond_batch.collector.loop import Loop
from gmond_batch.collector.pipe import Line, Offers, Results
from gmond_batch.collector.publisher import Publisher
from gmond_batch.errors import Error
from gmond_batch.ganglia import conf
from gmond_batch.settings import Settings, sift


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
    """The collector's life under one module: it offers metrics to register, and then publishes."""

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
        self._loop = Loop(self._backends(), settings, self._log)
        self._publisher = Publisher(self._loop, settings.refresh_rate, self._log)
        self._beat = min(max(settings.refresh_rate, 1), 5)
        self._claims = claim.Claims()
        self._identity = Identity.of(Role.MODULE, settings)
        self._registered = False

    def run(self, inbox: list[dict[str, Any]]) -> None:
        self._heartbeat()
        offers = Offers(self._line, self._loop, self._settings, self._terminal)
        offers.offer()
        self._publisher.add("the module", offers)
        self._loop.start()
        try:
            self._keep_publishing(inbox)
        finally:
            # systemd's signal may come just after the module has hung up.
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            self._publisher.close()

    def _keep_publishing(self, inbox: list[dict[str, Any]]) -> None:
        beat_due = time.monotonic()
        while True:
            for message in inbox:
                if "registered" in message:
                    self._take_over(set(message["registered"]))
            readable = self._publisher.step(beat_due - time.monotonic(), self._line.incoming)
            inbox = list(self._line.receive()) if readable else []
            if (now := time.monotonic()) >= beat_due:
                beat_due = now + self._beat
                self._heartbeat()
                if self._registered:
                    self._claim()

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

    def _take_over(self, registered: set[str]) -> None:
        """Begin to publish. gmond has called back, so it is not just listing the metrics."""
        self._registered = True
        self._claim()
        self._loop.allow_files()
        # A gmond that has just started holds none of our names, and gmetad would sum 0 for them.
        self._publisher.stop_waiting()
        self._check_buffer(len(registered))
        self._publisher.add("the module", Results(self._line, registered))
        pusher = outputs.PatientPusher(self._settings, registered) if self._settings.push else None
        outputs.attach(self._publisher, self._loop, self._settings, pusher)

    def _claim(self) -> None:
        self._identity.announce(self._claims)
        for name in self._loop.names:
            pid = self._claims.take(name)
            self._log.state(f"{name} claim", None if pid is None else claim.refusal(name, pid))
            if pid is None:
                self._loop.paused.discard(name)
            elif name not in self._loop.paused:
                self._loop.paused.add(name)
                self._line.send("result", backend=name, ok=False, age=0, lifetime=0, values={})

    def _check_buffer(self, registered: int) -> None:
        try:
            buffer = conf.read(self._settings.gmond_conf).buffer
        except Error:
            return  # The pusher reports that.
        needed = conf.buffer_for(registered)
        if buffer is not None and buffer < needed:
            self._log.say(
                "warning",
                f"gmond will lose some of {registered} registered metrics, and of its own: "
                f"set buffer = {2 * needed} in its udp_recv_channel, and net.core.rmem_max as high",
            )
