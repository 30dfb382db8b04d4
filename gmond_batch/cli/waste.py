"""Show the jobs that hold GPUs and CPUs which they do not use, the worst first.

The nodes' readings come from Ganglia, if gmetad is set, and from the scheduler where it has them.
Nothing is ever cancelled. Exits with 1 if a source could not be read, or a mail not sent.
"""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Mapping, Sequence
from typing import Optional

from gmond_batch.answers.totals import Selection
from gmond_batch.answers.waste.notices import Mentioned, notices
from gmond_batch.answers.waste.past import waste_since
from gmond_batch.answers.waste.present import SCOPE, WasteNow, waste_now
from gmond_batch.backends import Backend
from gmond_batch.cli import complain, options
from gmond_batch.errors import CommandError, Error, JobsHidden, SettingError
from gmond_batch.model import Snapshot
from gmond_batch.poller import Outcome, Poller, rounds
from gmond_batch.runner.live import Live
from gmond_batch.settings import POLLING, SETTINGS, WASTE
from gmond_batch.system import moments, sendmail
from gmond_batch.system.text import printable
from gmond_batch.views.terminal.screen import Screen
from gmond_batch.views.waste import data, mail, past, present

EXAMPLE = """gmond-batch waste --demo
gmond-batch waste --gmetad localhost --idle-after 30m --format json
gmond-batch waste --since 7d
gmond-batch waste --notify --dry-run"""

_PIPE_WIDTH = 100


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_owner(parser)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--watch", action="store_true", help="print again after each poll")
    mode.add_argument(
        "--since",
        metavar="TIME",
        type=moments.typed,
        help="rank users by what they wasted since a date, or in the last 12h or 7d",
    )
    mode.add_argument(
        "--notify", action="store_true", help="mail the owner of each job with idle GPUs, once"
    )
    parser.add_argument("--dry-run", action="store_true", help="print those mails, and send none")
    parser.add_argument("--until", metavar="TIME", type=moments.typed, help="end of --since [now]")
    options.add_format(parser)
    parser.add_argument("--all", action="store_true", help="cut no list short, as in a pipe")
    shown = [*options.ASKING, "refresh_rate", *options.settings_in(WASTE), "state_dir"]
    options.add_settings(parser, shown, also=options.settings_in(POLLING))


def run(args: argparse.Namespace) -> int:
    if args.dry_run and not args.notify:
        raise SettingError("--dry-run goes with --notify")
    if args.until and not args.since:
        raise SettingError("--until goes with --since")
    if args.notify and args.format == "json":
        raise SettingError("--notify prints no JSON")
    schedulers = _schedulers(args)
    owners = options.owners_of(args, next(iter(schedulers.values())))
    if args.notify:
        return _notify(schedulers, owners, dry_run=args.dry_run)
    if args.since:
        return _past(schedulers, owners, args)
    return _present(schedulers, owners, args)


def _schedulers(args: argparse.Namespace) -> dict[str, Backend]:
    settings = options.settings_of(args)
    options.leave_root(args.user)
    schedulers = options.chosen_schedulers(settings)
    # A recording has its own idle_after and the like, but a flag still wins over those.
    flags = options.flag_params(args)
    for backend in schedulers.values():
        backend.settings = backend.settings.with_params(
            {name: text for name, text in flags.items() if SETTINGS[name].group == WASTE}
        )
    return schedulers


def _pollers(schedulers: Mapping[str, Backend]) -> list[Poller]:
    return [
        Poller(name, backend, backend.settings, scope=SCOPE, records=False)
        for name, backend in schedulers.items()
    ]


def _present(
    schedulers: Mapping[str, Backend], owners: Sequence[str], args: argparse.Namespace
) -> int:
    screen = Screen(_PIPE_WIDTH)
    height = screen.console.height - 1 if screen.console.is_interactive and not args.all else None
    for position, outcomes in enumerate(rounds(_pollers(schedulers))):
        if position == 0:
            _check_owners(outcomes, owners, schedulers)
        answers = {}
        for outcome in outcomes:
            name, backend = outcome.backend, schedulers[outcome.backend]
            if snapshot := _snapshot(outcome, backend, owners):
                answers[name] = waste_now(backend, snapshot, owners, measure=True)
                _report_failures(name, answers[name])
        if answers and args.format == "json":
            print(json.dumps(data.now_object(answers)))
        elif answers:
            pen, console, width = screen.pen, screen.console, screen.width
            texts = [
                present.draw(pen, name, answer, console, width, height)
                for name, answer in answers.items()
            ]
            screen.print(texts, separator="\n\n")
            print(end="\n" if args.watch else "")
        sys.stdout.flush()
        if not args.watch:
            break
    all_answered = len(answers) == len(schedulers)
    return 0 if all_answered and not any(answer.failures for answer in answers.values()) else 1


def _past(
    schedulers: Mapping[str, Backend], owners: Sequence[str], args: argparse.Namespace
) -> int:
    if args.idle_after:
        complain("--idle-after changes nothing here: the archive follows the collector's setting")
    answers = {}
    for name, backend in schedulers.items():
        since, until = moments.period(args.since, args.until, int(backend.runner.now()))
        answers[name] = waste_since(backend, Selection(since, until, tuple(owners)))
    is_complete = all(answer.complete for answer in answers.values())
    if is_complete:
        users = {user for answer in answers.values() for user in answer.known_users}
        options.check_owners(owners, backend, users)
    if args.format == "json":
        print(json.dumps(data.since_object(answers)))
    else:
        screen = Screen(_PIPE_WIDTH)
        pen, console, width = screen.pen, screen.console, screen.width
        cut = console.is_interactive and not args.all
        texts = [
            past.draw(pen, name, answer, console, width, cut=cut)
            for name, answer in answers.items()
        ]
        screen.print(texts, separator="\n\n")
    sys.stdout.flush()
    if not is_complete:
        complain("these figures are incomplete, for the reasons that they name")
    return 0 if is_complete else 1


def _check_owners(
    outcomes: Sequence[Outcome], owners: Sequence[str], schedulers: Mapping[str, Backend]
) -> None:
    """Refuse an owner, if the polls prove that there is no such user."""
    if all(outcome.ok for outcome in outcomes):
        snapshots = [outcome.snapshot for outcome in outcomes if outcome.snapshot]
        users = {job.user for snapshot in snapshots for job in snapshot.jobs or ()}
        options.check_owners(owners, next(iter(schedulers.values())), users)


def _snapshot(outcome: Outcome, backend: Backend, owners: Sequence[str]) -> Optional[Snapshot]:
    """The poll's Snapshot. Where jobs are hidden, the caller's own are asked for instead."""
    snapshot, caller = outcome.snapshot, backend.runner.user
    if snapshot and isinstance(snapshot.jobs_failure, JobsHidden) and list(owners) == [caller]:
        return backend.poll(SCOPE._replace(owner=caller))
    if outcome.error:
        complain(f"{outcome.backend}: {outcome.error}")
        return None
    return snapshot


def _report_failures(name: str, answer: WasteNow) -> None:
    for part, why in answer.failures:
        complain(f"{name}: {part}: {why}")


def _notify(schedulers: Mapping[str, Backend], owners: Sequence[str], *, dry_run: bool) -> int:
    if not dry_run and any(backend.settings.demo for backend in schedulers.values()):
        raise SettingError("the demo's users get no mail; add --dry-run")
    outcomes = [poller.poll() for poller in _pollers(schedulers)]
    _check_owners(outcomes, owners, schedulers)
    is_whole = True
    for outcome in outcomes:
        name, backend = outcome.backend, schedulers[outcome.backend]
        snapshot = _snapshot(outcome, backend, owners=())
        if snapshot is None:
            is_whole = False
            continue
        answer = waste_now(backend, snapshot, owners)
        _report_failures(name, answer)
        if answer.no_cards:
            complain(f"{name}: not judged: {present.notes(answer)[-1]}")
        mentioned = Mentioned(backend.settings, name)
        if dry_run:
            _print_mails(answer, mentioned)
        else:
            with mentioned.updating(snapshot.jobs or ()):
                is_whole &= _send_mails(answer, mentioned, backend)
        is_whole &= not (answer.failures or answer.no_cards)
    return 0 if is_whole else 1


def _print_mails(answer: WasteNow, mentioned: Mentioned) -> None:
    for notice in notices(answer, mentioned):
        print(f"To: {printable(notice.user)}\nSubject: {mail.subject(answer, notice)}\n")
        print(mail.body(answer, notice))


def _send_mails(answer: WasteNow, mentioned: Mentioned, backend: Backend) -> bool:
    """Send the mails, and return whether all went. One that fails is tried in the next run."""
    runner = Live(backend.settings)
    program = next((path for place in sendmail.PLACES if (path := runner.which(place))), None)
    if program is None:
        raise CommandError("there is no sendmail; install a mail system, such as msmtp-mta")
    is_whole = True
    for notice in notices(answer, mentioned):
        subject, body = mail.subject(answer, notice), mail.body(answer, notice)
        try:
            message = sendmail.compose(notice.user, subject, body)
            with mentioned.mentioning(notice):
                sendmail.send(program, notice.user, message, backend.settings.timeout)
        except Error as error:
            complain(f"no mail went to {notice.user}: {error}")
            is_whole = False
    return is_whole
