import os
import re
import shutil
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from gmond_batch import backends
from gmond_batch.errors import Error
from gmond_batch.metrics.samples import samples
from gmond_batch.metrics.stat import Level
from gmond_batch.prometheus import text as prometheus
from gmond_batch.runner.live import Live
from gmond_batch.runner.recording import Recorded, Recording
from tests.lab.ganglia import Gmetad, Gmond
from tests.support import FIXTURES, cli, cli_metrics, replay, settings, stand_in, subset, values

FOLDER = FIXTURES / "nvidia"
OLD, MIG, NEW = (FOLDER / f"driver-{name}.xml" for name in ("384", "535-mig", "595"))
LOST = "Unable to determine the device handle for GPU 0000:05:00.0: Unknown Error"
MISMATCH = "Failed to initialize NVML: Driver/library version mismatch"


def figures(path):
    return values("nvidia", replay("nvidia", {"cards": path}))


@pytest.fixture
def edited(tmp_path):
    """A fixture with the first `old` made `new`."""

    def edit(path, old, new):
        data = path.read_bytes()
        assert old in data
        (tmp_path / "edited.xml").write_bytes(data.replace(old, new, 1))
        return tmp_path / "edited.xml"

    return edit


class Polls:
    """One backend that gets a new reply for each poll."""

    def __init__(self):
        self.backend = backends.create("nvidia", None, settings())

    def __call__(self, path, at=0):
        class Later(Recording):
            def elapsed(self):
                return at

        self.backend.runner = Later("nvidia", 0, {"cards": Recorded(path)})
        return values("nvidia", self.backend.poll(backends.Scope()))


def test_every_figure_of_a_card():
    found = {name: v for name, v in figures(OLD).items() if not re.match("gpu[12]", name)}
    assert found == {
        "gpu_num": 3,
        "gpu_use_num": 1,
        "gpu_driver": "384.81",
        "gpu0_type": "Tesla P100-PCIE-16GB",
        "gpu0_uuid": "GPU-00000001-1111-2222-3333-444444444444",
        "gpu0_serial": "0320000000001",
        "gpu0_pci_id": str(0x15F810DE),
        "gpu0_ecc_mode": "OFF",
        "gpu0_minor": 2,
        "gpu0_util": 97,
        "gpu0_idle_seconds": 0,
        "gpu0_busy_seconds": 0,
        "gpu_watched_seconds": 0,
        "gpu0_health": 0,
        "gpu0_mem_util": 41,
        "gpu0_encoder_util": 0,
        "gpu0_decoder_util": 0,
        "gpu0_fb_memory": 9001,
        "gpu0_mem_total": 16276,
        "gpu0_bar1_memory": 2,
        "gpu0_bar1_max_memory": 17179,
        "gpu0_temp": 71,
        "gpu0_shutdown_temp": 85,
        "gpu0_slowdown_temp": 82,
        "gpu0_graphics_clock_report": 1328,
        "gpu0_sm_clock_report": 1327,
        "gpu0_mem_clock_report": 715,
        "gpu0_max_graphics_clock": 1329,
        "gpu0_max_sm_clock": 1330,
        "gpu0_max_mem_clock": 716,
        "gpu0_power_usage_report": 187,
        "gpu0_power_man_limit": 250,
        "gpu0_ecc_sb_error": 12,
        "gpu0_ecc_db_error": 1,
    }


@pytest.mark.parametrize(
    ("path", "index", "expected"),
    [
        (OLD, 1, (3, 64, 1999, 39, None, None, None, None)),
        (OLD, 2, (0, 0, 16276, 30, 25, 250, 0, 0)),
        (MIG, 0, (None, 7037, 40960, 52, 141, 250, 32, 5)),
        (NEW, 0, (88, 30111, 46068, 66, 301, 350, 9, 22)),
        (NEW, 1, (0, 420, 15360, 35, 27, 70, 3, 0)),
    ],
)
def test_each_layout(path, index, expected):
    keys = "util fb_memory mem_total temp power_usage_report power_man_limit"
    keys += " ecc_sb_error ecc_db_error"
    found = figures(path)
    assert tuple(found.get(f"gpu{index}_{key}") for key in keys.split()) == expected


def test_what_only_some_cards_give():
    expected = {"gpu1_fan": 36, "gpu1_encoder_util": 11, "gpu1_decoder_util": 7}
    expected |= {"gpu1_ecc_mode": None, "gpu1_serial": None, "gpu2_ecc_mode": "ON"}
    assert subset(figures(OLD), expected) == expected
    expected = {"gpu_use_num": 2, "gpu0_shutdown_temp": None, "gpu1_serial": None}
    assert subset(figures(NEW), expected) == expected
    assert subset(figures(MIG), ["gpu_num", "gpu_use_num"]) == {"gpu_num": 1, "gpu_use_num": 1}


@pytest.mark.parametrize(
    "text",
    ["", "N/A", "[Not Supported]", "Unknown Error", "Insufficient Permissions", "nan C", "160 F"],
)
def test_a_non_value_is_left_out(edited, text):
    expected = figures(OLD)
    del expected["gpu0_temp"]
    assert figures(edited(OLD, b">71 C<", f">{text}<".encode())) == expected


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"<processes>\n\t\t</", b"<processes>N/A</"), (b"<type>G<", b"<type>N/A<")],
)
def test_unknown_processes_leave_the_busy_cards_uncounted(edited, old, new):
    assert "gpu_use_num" not in figures(edited(OLD, old, new))


def test_the_old_modules_metadata():
    found = samples("nvidia", replay("nvidia", {"cards": OLD}), settings())
    assert {sample.level for sample in found} == {Level.CARD}
    described = {
        s.name: (s.subject, s.stat.unit, s.stat.group, s.stat.type, s.stat.slope) for s in found
    }
    expected = {
        "gpu_num": ("", "GPUs", "gpu", "uint32", "zero"),
        "gpu_driver": ("", "", "gpu", "string", "zero"),
        "gpu2_temp": ("2", "C", "gpu,temp", "uint32", "both"),
        "gpu0_mem_total": ("0", "MB", "gpu", "uint32", "zero"),
        "gpu0_power_usage_report": ("0", "watts", "gpu", "uint32", "both"),
        "gpu0_power_man_limit": ("0", "Watts", "gpu", "uint32", "zero"),
        "gpu0_ecc_db_error": ("0", "No Of Errors", "gpu", "uint32", "both"),
    }
    assert subset(described, expected) == expected


def test_text_cannot_spoil_ganglias_xml(edited):
    name = 'R&amp;D "x" &lt;é>\n' + "y" * 2000
    found = figures(edited(OLD, b"Quadro P600", name.encode()))
    assert found["gpu1_type"] == "R_D _x_ ___ ".ljust(63, "y")


NAMES = [
    b"secret \xff\x1b\0 & <b>",
    b"secret\nGPU is lost\n",
    b"a</process_name>\n<secret>",
    b"a</process_name><used_memory>secret</gpu><gpu>",
]


@pytest.mark.parametrize("name", NAMES)
def test_a_process_name_changes_nothing(edited, name):
    assert figures(edited(OLD, b"./solver", name)) == figures(OLD)


@pytest.mark.parametrize("name", NAMES)
def test_a_recording_keeps_no_process_name(edited, name):
    path = edited(OLD, b"./solver", name)
    redacted = backends.create("nvidia", None, settings()).redact("cards", path.read_bytes())
    assert b"secret" not in redacted and b"/usr/bin/X" not in redacted
    path.write_bytes(redacted)
    assert figures(path) == figures(OLD)


def test_a_process_name_is_removed_from_a_reply_that_stops_in_it():
    cut = OLD.read_bytes().partition(b"lver<")[0]
    assert b"./so" not in backends.create("nvidia", None, settings()).redact("cards", cut)


def test_no_reply_cut_short_passes(tmp_path):
    data = OLD.read_bytes().rstrip()
    ends = [match.end() for match in re.finditer(b"</gpu>", data)]
    for size in [*range(0, len(data), 97), *ends, len(data) - 1]:
        (tmp_path / "cut.xml").write_bytes(data[:size])
        with pytest.raises(Error, match="nvidia-smi"):
            figures(tmp_path / "cut.xml")


@pytest.mark.parametrize(
    ("stdout", "status", "stderr", "message"),
    [
        (MISMATCH, 18, "", f"status 18: {MISMATCH}$"),
        (MISMATCH, 0, "", f"printed no XML: {MISMATCH}$"),
        ("No devices were found", 6, "", "status 6: No devices were found$"),
        (LOST, 15, "", f"a card is lost.*{LOST}$"),
        (LOST + "\n{xml}", 0, "", f"a card is lost.*{LOST}$"),
        ("{xml}", 0, LOST, f"a card is lost.*{LOST}$"),
        ("{xml}WARNING: infoROM is corrupted", 14, "", "14: WARNING: infoROM is corrupted$"),
        ("{xml}", -11, "", "died of signal 11$"),
        ("<nvidia_smi_log></nvidia_smi_log>", 0, "", "lists no card"),
        (f"<nvidia_smi_log>{'<gpu/>' * 257}</nvidia_smi_log>", 0, "", "more than 256 cards"),
        ("<Data></Data>", 0, "", "not <nvidia_smi_log>"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_failures(tmp_path, stdout, status, stderr, message):
    (tmp_path / "out").write_text(stdout.format(xml=OLD.read_text()))
    with pytest.raises(Error, match=message):
        figures(Recorded(tmp_path / "out", status, stderr))


def test_a_card_that_says_it_is_lost(edited):
    with pytest.raises(Error, match="a card is lost"):
        figures(edited(OLD, b"39 C", b"GPU is lost"))


def test_a_card_that_vanishes_fails_each_poll_until_it_is_back(edited):
    second = re.findall(rb"(?s)<gpu id.*?</gpu>", OLD.read_bytes())[1]
    fewer, poll = edited(OLD, second, b""), Polls()
    poll(OLD)
    for _ in range(2):
        with pytest.raises(Error, match=r"no longer lists 00000000:05:00\.0;"):
            poll(fewer)
    assert poll(OLD)["gpu_num"] == 3


def test_a_miscount_is_a_warning(edited):
    snapshot = replay("nvidia", {"cards": edited(OLD, b"gpus>3<", b"gpus>4<")})
    assert snapshot.warnings == ("nvidia-smi counts 4 cards but lists 3",)
    assert replay("nvidia", {"cards": OLD}).warnings == ()


def test_time_at_the_power_limit(edited):
    poll, name = Polls(), "gpu0_power_violation_report"
    assert name not in poll(NEW, at=100)
    later = poll(edited(NEW, b">5000000 us", b">12500000 us"), at=130)
    assert later[name] == 25
    assert "gpu1_power_violation_report" not in later
    assert name not in poll(NEW, at=160), "the driver was reloaded"
    assert poll(NEW, at=190)[name] == 0


def idle_seconds(found):
    return [found.get(f"gpu{index}_idle_seconds") for index in range(found["gpu_num"])]


def test_idle_time_counts_from_the_start_and_from_the_last_busy_sample(edited, tmp_path):
    poll, quiet = Polls(), tmp_path / "quiet.xml"
    quiet.write_bytes(re.sub(rb"coder_util>\d+", b"coder_util>0", OLD.read_bytes()))
    assert idle_seconds(poll(quiet, at=1000)) == [0, 0, 0]
    # The second card reads 3 % and runs only a display.
    assert idle_seconds(poll(quiet, at=1030)) == [0, 30, 30]
    assert idle_seconds(poll(edited(quiet, b">97 %<", b">0 %<"), at=1060)) == [30, 60, 60]
    assert idle_seconds(poll(edited(quiet, b">97 %<", b">1 %<"), at=1090)) == [0, 90, 90]
    assert idle_seconds(poll(edited(quiet, b"util>3 %<", b"util>5 %<"), at=1120)) == [0, 0, 120]


@pytest.mark.parametrize("engine", ["encoder", "decoder", "jpeg", "ofa"])
def test_a_card_is_busy_if_any_engine_is(tmp_path, engine):
    use = f"<gpu_util>0 %</gpu_util><{engine}_util>80 %</{engine}_util>"
    reply, poll = tmp_path / "video.xml", Polls()
    reply.write_text(
        f"<nvidia_smi_log><gpu><utilization>{use}</utilization></gpu></nvidia_smi_log>"
    )
    poll(reply, at=100)
    found = poll(reply, at=130)
    assert (found["gpu0_idle_seconds"], found["gpu0_busy_seconds"]) == (0, 24)


def test_busy_time_leaves_out_what_was_not_watched():
    poll = Polls()
    found = [poll(OLD, at=at) for at in (1000, 1100, 5000, 5010)]
    assert [each["gpu0_busy_seconds"] for each in found] == [0, 97, 97, 106.7]
    assert [each["gpu_watched_seconds"] for each in found] == [0, 100, 0, 10]


def test_time_that_was_not_watched_is_not_idle_time(edited):
    poll = Polls()
    poll(OLD, at=0)
    assert idle_seconds(poll(edited(OLD, b"util>3 %<", b"util>N/A<"), at=30)) == [0, None, 30]
    assert idle_seconds(poll(OLD, at=60)) == [0, 0, 60]
    assert idle_seconds(poll(OLD, at=4000)) == [0, 0, 0]
    assert idle_seconds(figures(MIG)) == [None]


ERRORS = [
    "Unknown Error",
    "[Unknown Error]",
    "[GPU requires reset]",
    "GPU requires reset",
    "Requested functionality has been deprecated",
    "Deprecated; will be removed in CUDA 14.0. Use kmd_version instead",
    "Insufficient Permissions",
    "Invalid Argument",
    "Corrupted infoROM",
    "System is not in ready state",
    "Uninitialized",
    "ERR!",
]


@pytest.mark.parametrize("error", ERRORS)
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("gpu_driver", b"384.81"),
        ("gpu0_serial", b"0320000000001"),
        ("gpu0_uuid", b"GPU-00000001-1111-2222-3333-444444444444"),
        ("gpu0_type", b"Tesla P100-PCIE-16GB"),
    ],
)
def test_an_error_is_never_a_text(edited, name, text, error):
    assert name not in figures(edited(OLD, text, error.encode()))


@pytest.mark.parametrize(("kmd", "version"), [("615.71.09", "615.71.09"), ("N/A", "384.81")])
def test_the_kernel_modules_version_comes_first(edited, kmd, version):
    both = f"<kmd_version>{kmd}</kmd_version><attached_gpus>".encode()
    assert figures(edited(OLD, b"<attached_gpus>", both))["gpu_driver"] == version


def test_prometheus_gets_the_values_that_ganglia_gets_rounded():
    text = prometheus.render(samples("nvidia", replay("nvidia", {"cards": OLD}), settings()))
    assert 'batch_nvidia_power_watts{gpu="0"} 187.93\n' in text
    found = {f.name: f.samples[0].value for f in text_string_to_metric_families(text)}
    assert found["batch_nvidia_bar1_size_bytes"] == 16384 * 2**20
    assert found["batch_nvidia_bar1_used_bytes"] == 2 * 2**20


def test_the_command(tmp_path):
    stand_in(tmp_path, "nvidia-smi", f'[ "$*" = "-q -x" ] && cat {NEW}')
    found = cli_metrics("--backend", "nvidia", "--path", tmp_path)
    assert (found["batch_nvidia_poll_ok"], found["gpu1_type"]) == (1, "Tesla T4")


def test_a_hung_program_is_ended_and_fails_alone(tmp_path):
    stand_in(tmp_path, "nvidia-smi", f"echo $$ >{tmp_path}/pid; exec sleep 600")
    for program in ("sinfo", "squeue", "scontrol"):
        stand_in(tmp_path, program, "")
    done = cli("metrics", "--backend", "nvidia,slurm", "--path", tmp_path, "--timeout", 3)
    assert done.returncode == 1
    assert re.search(r"batch_nvidia_poll_ok +0\n", done.stdout)
    assert re.search(r"batch_slurm_poll_ok +1\n", done.stdout)
    assert "gpu_num" not in done.stdout
    assert not Path("/proc", (tmp_path / "pid").read_text().strip()).exists()


@pytest.mark.parametrize(
    ("script", "driver", "expected"),
    [
        (None, True, False),
        ("echo NVIDIA-SMI has failed; exit 9", False, False),
        ("echo No devices were found", False, False),
        ("echo 'GPU 0: Tesla T4 (UUID: GPU-1)'", False, True),
        (f"echo {MISMATCH}; exit 18", True, True),
    ],
)
def test_detection(tmp_path, script, driver, expected):
    class Host(Live):
        def open(self, name, path):
            return super().open(name, os.devnull if driver else str(tmp_path / "none"))

    if script:
        stand_in(tmp_path, "nvidia-smi", script)
    backend = backends.create("nvidia", Host(settings(), {"PATH": str(tmp_path)}), settings())
    assert bool(backend.detect()) is expected
    assert backend.belongs_here()


def test_the_demo():
    expected = {"gpu_num": 4, "gpu_use_num": 3, "gpu0_util": 98, "gpu3_util": None}
    assert subset(cli_metrics("--demo", "--backend", "nvidia"), expected) == expected


@pytest.mark.needs("ganglia")
def test_gmond_and_gmetad_serve_the_cards_as_the_old_module_did(host, site, edited):
    reply = shutil.copy(edited(OLD, b"Quadro P600", "R&amp;D &lt;é>".encode()), host.folder)
    stand_in(host.folder, "nvidia-smi", f"cat {reply}")
    gmond = Gmond(host).add_module(site, backend="nvidia", path=host.folder)
    with gmond.start(), Gmetad(gmond).start() as gmetad:
        steady = {name: v for name, v in figures(OLD).items() if "_seconds" not in name}
        gmetad.shows({**steady, "gpu1_type": "R_D ___", "batch_nvidia_poll_ok": 1})
        temperature = gmond.metrics()["gpu0_temp"]
        assert [temperature.get(key) for key in ("TYPE", "UNITS")] == ["uint32", "C"]
        groups = temperature.iterfind(".//EXTRA_ELEMENT[@NAME='GROUP']")
        assert {group.get("VAL") for group in groups} == {"gpu", "temp"}

        Path(reply).write_text(LOST)
        gmond.shows({"batch_nvidia_poll_ok": 0, "gpu0_temp": None, "gpu_num": None}, timeout=180)
