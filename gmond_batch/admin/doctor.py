"""The checks of `doctor`, in the order in which the figures travel."""

from __future__ import annotations

import os
import shlex
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Callable, Union

from gmond_batch import __version__, backends
from gmond_batch.admin import Fault, choose, install, observed, unit
from gmond_batch.admin.arrival import verdict
from gmond_batch.admin.layout import Layout
from gmond_batch.admin.trial import Poll, Trial
from gmond_batch.commands.live import Live
from gmond_batch.errors import Error
from gmond_batch.ganglia import conf, pyconf, sender
from gmond_batch.settings import Settings, overlay, sift
from gmond_batch.text import read_bytes, read_text

#: What was found in order, or a fault.
Finding = Union[str, Fault]
Findings = Iterator[Finding]


def examine(flags: Mapping[str, str]) -> Findings:
    """Check the module and the service, whichever are installed; else `run` with these flags."""
    try:
        layout = Layout(flags.get("gmond_conf") or Settings().gmond_conf)
        service = unit.params(layout)
        module = layout.exists(layout.pyconf) or layout.exists(layout.module)
        if module or not (service or flags.keys() - {"gmond_conf"}):
            yield from _ModuleDoctor(layout, flags).examine()
        if service or (not module and flags.keys() - {"gmond_conf"}):
            textfile = service.pop(unit.TEXTFILE, "")
            conf_path = flags.get("gmond_conf") or service.get("gmond_conf") or layout.gmond_conf
            yield from _Doctor(Layout(conf_path), service, flags, textfile).examine()
    except Fault as fault:
        yield fault
    except Error as error:
        yield Fault(str(error), "mend that file, or name another with --gmond-conf")


class _Doctor:
    """The checks that a service and the module share."""

    reinstall = "gmond-batch install --service"

    def __init__(
        self,
        layout: Layout,
        installed: Mapping[str, str],
        flags: Mapping[str, str],
        textfile: str = "",
    ) -> None:
        self.layout = layout
        self.textfile = textfile
        usable, self.complaints = sift(installed)
        self.params = overlay(usable, flags)
        self.settings = Settings().with_params(self.params)
        self.polls: dict[str, Poll] = {}
        self.restart = "systemctl restart gmond-batch"

    def examine(self) -> Findings:
        yield from _each(self.settings_are_valid, self.polling, self.textfile_is_kept)
        if self.settings.push:
            self.layout.check_gmond_conf()
            yield from _each(self.channels, self.buffer, self.arrival)

    def command(self) -> str:
        return self.settings.command or choose.own_command()

    def settings_are_valid(self) -> Findings:
        for complaint in self.complaints:
            yield Fault(complaint, "correct or remove that setting")
        if not self.settings.names_a_source:
            yield Fault("no backend is set", f"{self.reinstall} --backend NAME")

    def polling(self) -> Findings:
        try:
            trial = Trial({**self.params, "command": self.command()}, self.reinstall)
            recorded = backends.recordings(self.settings)
        except Error as error:
            raise Fault(str(error), f"set it anew with {self.reinstall}") from None
        version = trial.check_command()
        yield f"user {trial.user} can run {self.command()}"
        if version != __version__:
            fix = f"{self.reinstall} --command {choose.own_command()}"
            yield Fault(f"that collector is release {version}, and this is {__version__}", fix)
        if os.geteuid() != 0:
            yield "(run doctor as root to try the polls as the service's own user)"
        for name in recorded or self.settings.backends:
            try:
                if recorded is None:
                    trial.check_programs(name)
                yield from self._poll(trial, name)
            except Fault as fault:
                yield fault

    def _poll(self, trial: Trial, name: str) -> Findings:
        poll, prefix = trial.poll(name), f"batch_{name}_"
        cause = next(iter(poll.messages), f"{name}: the collector printed nothing")
        if not poll.values.get(prefix + "poll_ok"):
            if prefix + "nodes_total" in poll.values:
                raise Fault(f"jobs are hidden: {cause}", f"let user {trial.user} see all jobs")
            raise Fault(cause, self._fix_for_failed_poll(trial, name))
        self.polls[name] = poll
        seconds, rate = poll.values[prefix + "poll_seconds"], self.settings.refresh_rate
        yield f"{name} answers user {trial.user} in {seconds:.2f} s"
        if seconds > rate:
            yield Fault(
                f"a poll of {name} takes longer than refresh_rate ({rate:g} s)",
                f"{self.reinstall} --refresh-rate {int(4 * seconds) + 1}",
            )
        if poll.values.get(prefix + "maui_ok") == 0:
            yield Fault(cause, f"make {trial.user} a Maui ADMIN3, or keep a fresh maui_file")

    def _fix_for_failed_poll(self, trial: Trial, name: str) -> str:
        """See whether this shell has something that the service lacks."""
        needed = backends.create(name, Live(self.settings), self.settings).variables
        ours = {v: os.environ[v] for v in (*needed, "LD_LIBRARY_PATH") if os.environ.get(v)}
        lacking = {v: value for v, value in ours.items() if v not in self.settings.env}
        if lacking and trial.poll(name, lacking).values.get(f"batch_{name}_poll_ok"):
            env = shlex.quote(choose.as_env({**self.settings.env, **lacking}))
            return f"it works with this shell's environment, so: {self.reinstall} --env {env}"
        hint = f"; if it needs {' or '.join(needed)}, set that with --env" if needed else ""
        return f"see that the server is up and answers user {trial.user}{hint}"

    def textfile_is_kept(self) -> Findings:
        if not self.textfile:
            return
        Trial(self.params).check_textfile(self.textfile)
        # The service writes it at least once an interval, even while a poll hangs.
        due = time.time() - 3 * self.settings.refresh_rate - 5
        if not os.path.exists(self.textfile) or os.path.getmtime(self.textfile) < due:
            raise Fault(f"{self.textfile} is missing or stale", self.restart)
        yield f"{self.textfile} is fresh"

    def channels(self) -> Findings:
        self.layout.check_channels()
        channels = self.layout.conf.channels
        yield "metrics are sent to " + ", ".join(f"{c.host} port {c.port}" for c in channels)

    def burst(self) -> int:
        """How many metrics arrive at once. Pushed ones are paced, and wait for a local gmond."""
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
            yield "(this gmond serves no XML of what is sent, so its arrival is not checked)"
            return
        hosts = observed.hosts(address, self.layout.restart)
        for name, poll in self.polls.items():
            per_host = backends.create(name, Live(self.settings), self.settings).per_host
            candidates = observed.this_host(hosts, self.layout.conf) if per_host else hosts
            yield verdict(name, poll, candidates, self.restart)


class _ModuleDoctor(_Doctor):
    reinstall = "gmond-batch install"

    def __init__(self, layout: Layout, flags: Mapping[str, str]) -> None:
        layout.check_gmond_conf()
        installed = layout.conf.params
        if conf.MODULE not in layout.conf.modules and layout.exists(layout.pyconf):
            installed = pyconf.params(read_text(layout.pyconf), layout.pyconf)
        super().__init__(layout, installed, flags)
        self.restart = layout.restart
        if layout.gmond_conf != Settings().gmond_conf:
            self.reinstall += f" --gmond-conf {shlex.quote(layout.gmond_conf)}"

    def examine(self) -> Findings:
        yield from _each(self.loader, self.module, self.configuration)
        if self.layout.exists(self.layout.pyconf):
            yield from _each(self.settings_are_valid, self.polling)
        yield from _each(self.channels, self.buffer, self.arrival)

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
        if read_bytes(path) != read_bytes(install.MODULE_SOURCE):
            fix = f"{self.reinstall} && {self.restart}"
            raise Fault(f"{path} is older than this package's module, or was changed", fix)
        yield f"{path} is this package's module"

    def configuration(self) -> Findings:
        layout = self.layout
        if not layout.exists(layout.pyconf):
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
        for rival in install.rivals(layout, self.settings):
            yield Fault(*rival.split(": ", 1))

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
    """A check ends at a fault that it raises, and the next one still runs."""
    for check in checks:
        try:
            yield from check()
        except Fault as fault:
            yield fault
