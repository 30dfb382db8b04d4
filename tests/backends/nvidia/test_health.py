"""The faulty values are those of NVIDIA's manuals. No card printed them."""

import pytest

from gmond_batch.metrics.samples import samples
from gmond_batch.prometheus import text as prometheus
from tests.support import replay, settings, values


@pytest.fixture
def card(tmp_path):
    """The Snapshot of one card that has these elements, each written as `path=text`."""

    def poll(*elements):
        parts = []
        for path, _, text in (element.partition("=") for element in elements):
            for tag in reversed(path.split("/")):
                text = f"<{tag}>{text}</{tag}>"
            parts.append(text)
        reply = tmp_path / "cards.xml"
        reply.write_text(f"<nvidia_smi_log><gpu>{''.join(parts)}</gpu></nvidia_smi_log>")
        return replay("nvidia", {"cards": reply})

    return poll


@pytest.mark.parametrize(
    ("element", "health"),
    [
        ("gpu_recovery_action=None", 0),
        ("gpu_recovery_action=Reset", 2),
        ("gpu_recovery_action=Drain P2P", 2),
        ("gpu_recovery_action=Call the vendor", 2),
        ("gpu_recovery_action=N/A", None),
        ("gpu_reset_status/reset_required=Requested functionality has been deprecated", None),
        ("gpu_reset_status/reset_required=Yes", 2),
        ("gpu_reset_status/drain_and_reset_recommended=Yes", 2),
        ("remapped_rows/remapped_row_failure=No", 0),
        ("remapped_rows/remapped_row_failure=Yes", 2),
        ("remapped_rows/remapped_row_failure=Partly", 2),
        ("ecc_errors/aggregate/sram_threshold_exceeded=Yes", 2),
        ("ecc_errors/unrepairable_memory=Yes", 2),
        ("temperature/gpu_temp=[GPU requires reset]", 2),
        ("remapped_rows/remapped_row_pending=Yes", 1),
        ("retired_pages/pending_blacklist=Yes", 1),
        ("ecc_errors/tpc_repair_pending=Yes", 1),
        ("clocks_event_reasons/clocks_event_reason_hw_thermal_slowdown=Active", 1),
        ("clocks_throttle_reasons/clocks_throttle_reason_hw_slowdown=Active", 1),
        ("clocks_throttle_reasons/clocks_throttle_reason_hw_slowdown=Not Active", 0),
        ("clocks_event_reasons/clocks_event_reason_sw_power_cap=Active", None),
        ("ecc_errors/volatile/dram_uncorrectable=3", 1),
        ("ecc_errors/volatile/dram_uncorrectable=Overflow", 1),
        ("ecc_errors/volatile/dram_uncorrectable=N/A", None),
        ("ecc_errors/volatile/hbm_uncorrectable=3", 1),
        ("gpu_recovery_action/action=Reset", 2),
        ("ecc_errors/volatile/double_bit/total=2", 1),
        ("ecc_errors/volatile/double_bit/total=0", 0),
        ("ecc_errors/aggregate/dram_uncorrectable=3", None),
    ],
)
def test_each_sign(card, element, health):
    assert values("nvidia", card(element)).get("gpu0_health") == health


def test_the_reasons_are_in_words_with_the_worst_first(card):
    snapshot = card(
        "clocks_event_reasons/clocks_event_reason_hw_slowdown=Active",
        "clocks_event_reasons/clocks_event_reason_hw_thermal_slowdown=Active",
        "gpu_recovery_action=Reset",
        "remapped_rows/remapped_row_failure=Yes",
    )
    reason = "needs a reset, failed to remap a row, is slowed by heat"
    assert values("nvidia", snapshot)["gpu0_health_reason"] == reason
    text = prometheus.render(samples("nvidia", snapshot, settings()))
    assert f'batch_nvidia_health{{gpu="0",reason="{reason}"}} 2.0' in text
