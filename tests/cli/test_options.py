"""The flags that commands share."""

import argparse
import os
import pwd

import pytest

from gmond_batch.cli import main, options, parser_of
from gmond_batch.errors import SettingError
from gmond_batch.settings import Settings
from gmond_batch.setup import unit
from tests.support import FIXTURES, cli
from tests.views.support import backend

SLURM = ["--replay", str(FIXTURES / "slurm-22.05")]


def test_owners_and_queues_are_spelt_as_in_slurms_commands():
    args = parser_of("status").parse_args(
        ["-u", "a,b", "--owner=c", "-p", "x", "--partition", "y,z", "--me"]
    )
    assert args.queue == ["x", "y", "z"]
    assert options.owners_of(args, backend()) == ("a", "b", "c", "ganglia")


def test_a_number_is_a_user_id():
    args = argparse.Namespace(owner=["0", "987654321"], me=False)
    assert options.owners_of(args, backend()) == ("root", "987654321")


def test_an_owner_exists_as_an_account_here_or_in_the_replies():
    options.check_owners(["root", "remote7"], backend(), seen=["remote7"])
    with pytest.raises(SettingError, match=r"no user 'remote8' .*did you mean remote7\?"):
        options.check_owners(["remote8"], backend(), seen=["remote7"])


@pytest.mark.parametrize(
    ("words", "ids"),
    [
        (["1,2", "3", "2"], ["1", "2", "3"]),
        (["7_[1,3-4],8[2].server, 9"], ["7_[1,3-4]", "8[2].server", "9"]),
        ([","], [","]),
    ],
)
def test_ids_are_split_at_commas_outside_brackets(words, ids):
    assert options.split_ids(words) == ids


def test_durations():
    assert [options.duration(text) for text in ("90", "30MIN", "7d")] == [90, 1800, 604_800]
    with pytest.raises(argparse.ArgumentTypeError, match="not a duration"):
        options.duration("soon")


def test_words_are_understood_in_any_case():
    done = cli("metrics", "--demo", "--backend", "SGE", "--format", "JSON")
    assert '"batch_gridengine_poll_ok": 1' in done.stdout
    assert cli("nodes", *SLURM, "--format", "Table").stdout == cli("nodes", *SLURM).stdout


@pytest.fixture
def as_nobody(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: pwd.getpwnam("nobody").pw_uid)


def test_an_ordinary_user_who_types_user_is_pointed_to_owner(as_nobody, capsys):
    assert main(["status", *SLURM, "--user", "user2"]) == 2
    output, complaint = capsys.readouterr()
    assert output == "" and "use --owner user2" in complaint
    assert main(["status", *SLURM, "--user", "nobody"]) == 0


@pytest.mark.parametrize("command", ["metrics", "check", "nodes"])
def test_other_commands_say_that_they_cannot_change_user(as_nobody, capsys, command):
    main([command, *SLURM, "--user", "user2"])
    assert "polling as nobody, since only root can poll as user2" in "".join(capsys.readouterr())


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """Gives the settings of a command on a host with these params of the module and service."""

    def settings(module, service, *flags, **how):
        monkeypatch.setattr(options, "_module_params", lambda named: module)
        file = tmp_path / unit.PATH.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"[Service]\nExecStart=/usr/bin/gmond-batch run {service}\n")
        return options.settings_of(parser_of("status").parse_args(flags), root=tmp_path, **how)

    return settings


def test_commands_follow_the_service_and_flags_win(installed):
    service = "--backend=slurm --gmetad=mon:8651 --timeout=7"
    found = installed({}, service, "--timeout=9")
    assert (found.backends, found.gmetad, found.timeout) == (("slurm",), "mon:8651", 9)
    assert not installed({}, service, "--demo").gmetad
    assert installed({}, service, "--gmond-conf=/etc/other.conf").backends == ()
    assert installed({}, service, publishing=True) == Settings()


@pytest.mark.parametrize(
    ("module", "service", "timeout"), [("nvidia", "slurm", 7), ("slurm", "nvidia", 5)]
)
def test_a_module_and_a_service_that_share_the_work(installed, module, service, timeout):
    found = installed({"backend": module, "timeout": "5"}, f"--backend={service} --timeout=7")
    assert (set(found.backends), found.timeout) == ({"slurm", "nvidia"}, timeout)


@pytest.mark.parametrize("damage", ["--timeout=soon", "--env='open"])
def test_a_damaged_unit_is_named_and_stops_no_command(installed, capsys, damage):
    assert installed({"backend": "slurm"}, damage).backends == ("slurm",)
    assert unit.NAME in capsys.readouterr().err
