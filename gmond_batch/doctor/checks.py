"""The checks of `doctor`, in the order in which the figures travel."""

from __future__ import annotations

import dataclasses
import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Callable

from gmond_batch import __version__, backends
from gmond_batch.collector import identity
from gmond_batch.collector.report import PollReport
from gmond_batch.doctor import arrival, pages
from gmond_batch.doctor.polling import Polling
from gmond_batch.errors import Error
from gmond_batch.ganglia import conf, observed, pyconf, sender, syntax
from gmond_batch.model.waste import GMETAD
from gmond_batch.settings import Settings, overlay, sift
from gmond_batch.setup import (
    Fault,
    Finding,
    Findings,
    Note,
    archive,
    choose,
    exposure,
    install,
    outputs,
    package,
    readings,
    startup,
    unit,
)
from gmond_batch.setup import ganglia_web as web
from gmond_batch.setup.layout import Layout
from gmond_batch.setup.trial import Trial


def examine(flags: Mapping[str, str]) -> Findings:
    """Check the module and the service, whichever are installed; else `run` with these flags."""
    yield from map(Note, package.shadowed())
    yield from _each(lambda: _publishers(flags), web.findings, lambda: _pages(flags))


def _pages(flags: Mapping[str, str]) -> Findings:
    return pages.findings(Layout(flags.get("gmond_conf") or Settings().gmond_conf, tolerant=True))


def _publishers(flags: Mapping[str, str]) -> Findings:
    """Check that gmond would start, and then check the module, the service or both."""
    layout = Layout(flags.get("gmond_conf") or Settings().gmond_conf, tolerant=True)
    if layout.has_module or layout.conf.modules:
        # First, as gmond's own words explain a file that we cannot parse either.
        yield (finding := startup.verdict(layout))
        if isinstance(finding, startup.WouldNotStart):
            yield Note("leave gmond running until that is mended")
            if layout.conf.unread:
                return
    layout = Layout(layout.gmond_conf)
    service, has_flags = unit.params(layout), bool(flags.keys() - {"gmond_conf"})
    doctors: dict[str, Callable[[], Findings]] = {}
    if layout.has_module or not (service or has_flags or pages.is_installed(layout)):
        doctors["module"] = lambda: _ModuleDoctor(layout, flags).examine()
    if service or (has_flags and not layout.has_module):
        path = flags.get("gmond_conf") or service.get("gmond_conf") or layout.gmond_conf
        doctors["service"] = lambda: _ServiceDoctor(Layout(path), service, flags).examine()
    for subject, doctor in doctors.items():
        if len(doctors) == 1:
            yield Note(f"the lines below are about the {subject}")
            yield from _each(doctor)
        else:
            yield from (_about(subject, finding) for finding in _each(doctor))


def _about(subject: str, finding: Finding) -> Finding:
    """Begin a finding with its subject, which is "module" or "service"."""
    if isinstance(finding, Fault):
        return Fault(f"{subject}: {finding.cause}", finding.fix)
    return type(finding)(f"{subject}: {finding}")


class _Doctor:
    """The checks that the service and the module share."""

    role: identity.Role
    #: The commands that a fix names: to install this publisher again, and to restart it.
    reinstall: str
    restart: str
    #: A fault for each file that root loads and that another user could change.
    exposed: list[Fault]

    def __init__(
        self, layout: Layout, installed: Mapping[str, str], flags: Mapping[str, str]
    ) -> None:
        self.layout = layout
        usable, self.complaints = sift(installed)
        self.installed = Settings().with_params(usable)
        self.params = overlay(usable, flags)
        self.settings = Settings().with_params(self.params)
        self.polls: dict[str, PollReport] = {}

    def command(self) -> str:
        return self.settings.command or choose.own_command()

    def collector(self) -> Findings:
        yield from _each(self.settings_are_valid, self.polling, self.readings)
        yield from _each(self.state, self.archive, self.textfile, self.port)

    def running(self) -> Findings:
        if self.installed.names_a_source and (old := identity.outdated(self.role, self.installed)):
            yield Fault(str(old), self.restart)

    def archive(self) -> Findings:
        if self.polls:
            yield from archive.findings(self.settings, Trial(self.params))

    def settings_are_valid(self) -> Findings:
        for complaint in self.complaints:
            yield Fault(complaint, "correct or remove that setting")
        if not self.settings.names_a_source:
            yield Fault("no backend is set", f"{self.reinstall} --backend NAME")

    def polling(self) -> Findings:
        exposure.check_user(self.params, self.exposed)
        command = self.command()
        try:
            trial = Trial({**self.params, "command": command}, self.reinstall)
            recorded = backends.recordings(self.settings)
        except Error as error:
            raise Fault(str(error), f"set it anew with {self.reinstall}") from None
        version = trial.check_command()
        yield f"user {trial.user} can run {command}"
        if version != __version__:
            fix = f"{self.reinstall} --command {choose.own_command()}"
            raise Fault(f"that collector is release {version}, and this is {__version__}", fix)
        if os.geteuid() != 0:
            yield Note("run doctor as root to try the polls as the collector's own user")
        for name in recorded or self.settings.backends:
            polling = Polling(name, trial, self.settings, self.reinstall)
            try:
                if recorded is None:
                    trial.check_programs(name)
                poll = polling.good_poll()
            except Fault as fault:
                yield fault
            else:
                self.polls[name] = poll.report
                yield from polling.findings(poll)

    def state(self) -> Findings:
        if self.polls:
            yield from outputs.state_faults(self.settings, Trial(self.params))

    def readings(self) -> Findings:
        if self.polls:
            yield from readings.suggestion(self.settings, self.reinstall)
        # This asks the scheduler as whoever runs doctor, by settings that must be trusted.
        if self.settings.gmetad and not self.exposed:
            for name, poll in self.polls.items():
                failed = GMETAD in poll.failed_parts
                if not failed and not backends.backend_class(name).per_host:
                    yield from readings.hosts_match(name, self.settings, self.reinstall)

    def textfile(self) -> Findings:
        if self.settings.textfile:
            yield from outputs.textfile_is_fresh(self.settings, Trial(self.params), self.restart)

    def port(self) -> Findings:
        if self.settings.listen:
            yield from outputs.port_serves(self.settings, self.restart)

    def channels(self) -> Findings:
        self.layout.check_channels()
        channels = self.layout.conf.channels
        yield "metrics are sent to " + ", ".join(f"{c.host} port {c.port}" for c in channels)

    def burst(self) -> int:
        """Count the metrics that arrive at once. Pushed ones are paced, so they do not count."""
        return sender.BURST

    def buffer(self) -> Findings:
        size, needed = self.layout.conf.buffer, conf.buffer_for(self.burst())
        if size is None or not observed.heard(self.layout.conf):
            return
        if size < needed:
            raise Fault(
                f"gmond's buffer of {size} bytes is too small for {self.burst()} metrics at once",
                f"sysctl -w net.core.rmem_max={2 * needed}, and set buffer = {2 * needed} in the "
                f"udp_recv_channel of {self.layout.gmond_conf}",
            )
        ceiling = Path("/proc/sys/net/core/rmem_max")
        if size > conf.DEFAULT_BUFFER and ceiling.exists() and int(ceiling.read_text()) < size // 2:
            raise Fault(
                f"the kernel allows gmond less than its buffer of {size} bytes",
                f"sysctl -w net.core.rmem_max={size}",
            )
        yield "gmond's receive buffer is large enough"

    def arrival(self) -> Findings:
        address = observed.address(self.layout.conf)
        if address is None:
            yield Note("this gmond serves no XML of what is sent, so its arrival is not checked")
            return
        hosts = arrival.hosts_at(address, self.layout.restart)
        for name, poll in self.polls.items():
            per_host = backends.backend_class(name).per_host
            candidates = observed.this_host(hosts, self.layout.conf) if per_host else hosts
            yield arrival.verdict(name, poll.values, candidates, self.restart)


class _ServiceDoctor(_Doctor):
    reinstall = "gmond-batch install --service"
    restart = unit.RESTART
    role = identity.Role.SERVICE

    def examine(self) -> Findings:
        self.exposed = exposure.of_service(self.layout)
        yield from self.exposed
        yield from self.collector()
        if self.settings.push:
            self.layout.check_gmond_conf()
            yield from _each(self.channels, self.buffer, self.arrival)
        yield from _each(self.running)

    def state(self) -> Findings:
        if not unit.makes(self.settings.state_dir):
            yield from super().state()


class _ModuleDoctor(_Doctor):
    reinstall = "gmond-batch install"
    role = identity.Role.MODULE

    def __init__(self, layout: Layout, flags: Mapping[str, str]) -> None:
        layout.check_gmond_conf()
        super().__init__(layout, layout.params, flags)
        self.installed = dataclasses.replace(self.installed, gmond_conf=layout.gmond_conf)
        self.restart = layout.restart
        if layout.gmond_conf != Settings().gmond_conf:
            self.reinstall += f" --gmond-conf {shlex.quote(layout.gmond_conf)}"

    def examine(self) -> Findings:
        self.exposed = exposure.of_module(self.layout)
        yield from self.exposed
        yield from _each(self.loader, self.module, self.configuration)
        if self.layout.has_pyconf:
            yield from self.collector()
        yield from _each(self.channels, self.buffer, self.arrival, self.running)

    def port(self) -> Findings:
        if self.settings.listen:
            outputs.check_port(self.settings, Trial(self.params))
        yield from super().port()

    def command(self) -> str:
        found = self.settings.command or install.command_found_by_module(self.settings)
        if not found:
            raise Fault("the module would not find gmond-batch", self.reinstall)
        return found

    def loader(self) -> Findings:
        layout = self.layout
        layout.check_included(layout.loader_conf)
        if conf.LOADER not in layout.conf.modules or not layout.exists(layout.loader_file):
            raise layout.no_loader(self.reinstall)
        yield f"gmond has the loader {layout.loader_file}"

    def module(self) -> Findings:
        path = self.layout.module
        if not self.layout.exists(path):
            raise Fault(f"there is no {path}", self.reinstall)
        if self.layout.text(path) != syntax.read(install.MODULE_SOURCE):
            fix = f"{self.reinstall} && {self.restart}"
            raise Fault(f"{path} is older than this package's module, or was changed", fix)
        yield f"{path} is this package's module"

    def configuration(self) -> Findings:
        layout = self.layout
        if not layout.has_pyconf:
            raise Fault(f"there is no {layout.pyconf}", self.reinstall)
        if layout.conf.reads(layout.loader_conf):  # Otherwise that is the fault, and was named.
            layout.check_included(layout.pyconf)
            if conf.MODULE not in layout.conf.modules:
                raise Fault("the module is disabled", f"remove `enabled` from {layout.pyconf}")
            for prefix in pyconf.collected_prefixes(self.settings):
                if not pyconf.collects(layout.conf.tree, prefix):
                    line = f'metric {{ name = "{prefix}" }}'
                    raise Fault(f"gmond collects no {prefix}*", f"add {line} to {layout.pyconf}")
            yield f"gmond reads {layout.pyconf}"
        yield from install.rivals(layout, self.settings)

    def channels(self) -> Findings:
        try:
            self.layout.check_not_mute()
        except Fault as fault:
            yield fault
        yield from super().channels()

    def burst(self) -> int:
        known = 1 + sum(len(poll.values) for poll in self.polls.values())
        return min(known, self.settings.max_registered) if self.settings.push else known


def _each(*checks: Callable[[], Findings]) -> Findings:
    """Run the checks in turn. One that raises a fault ends there, and the next still runs."""
    for check in checks:
        try:
            yield from check()
        except Fault as fault:
            yield fault
        except Error as error:
            yield Fault(str(error), "mend that file or setting; --gmond-conf names another gmond")
