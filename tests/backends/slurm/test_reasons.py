import pytest

from gmond_batch.backends.slurm import reasons
from gmond_batch.model import Cause

UNAVAILABLE = "ReqNodeNotAvail, UnavailableNodes:"
REASONS = {
    Cause.BROKEN: [
        *("DependencyNeverSatisfied", "BadConstraints", "InvalidQOS", "InvalidAccount"),
        *("PartitionNodeLimit", "PartitionTimeLimit", "PartitionConfig", "MaxMemPerLimit"),
        *("JobLaunchFailure", "JobHoldMaxRequeue", "QOSNotAllowed", "AccountNotAllowed"),
        *("BurstBufferOperation", "FrontEndDown", "JobHeldUser,BadConstraints"),
        *("QOSMaxWallDurationPerJobLimit", "AssocMaxCpuMinutesPerJobLimit", "AssocMaxMemPerNode"),
        *("QOSMinGRES", "QOSMinCpuNotSatisfied", "QOSMinMemory", "QOSMaxGRESPerJob"),
        "launch failed requeued held",
        "user env retrieval failed requeued held",
        "Job's QOS not permitted to use this partition (main allows high,low not normal)",
        "Job's account not permitted to use this partition (main denies a including a)",
        "uid 2001 not in group permitted to use this partition (main). groups allowed: staff",
        "burst_buffer/lua: JobHeldAdmin: setup failed",
        "License request 'a:9' no longer valid, holding job",
        f"{UNAVAILABLE}n1,BadConstraints",
    ],
    Cause.HELD: [
        *("JobHeldUser", "JobHeldAdmin", "Dependency", "BeginTime", "BeginTime,JobHeldAdmin"),
        *("JobArrayTaskLimit,JobHeldUser", "ReservationDeleted", "ReservationInvalid"),
        *("Reservation a, b was deleted", "Reservation course is invalid"),
        *("job requeued in held state", "job requeued in special exit state"),
        f"{UNAVAILABLE}n[1,2],JobHeldUser",
    ],
    Cause.POLICY: [
        *("AssocGrpGRES", "AssociationJobLimit", "QOSMaxJobsPerUserLimit", "QOSUsageThreshold"),
        *("AssocGrpCPUMinutesLimit", "QOSGrpCPURunMinutesLimit", "QOSGrpMemoryMinutes"),
        *("MaxCpuPerAccount", "MaxNodeRunMinsPerAccount", "MaxGRESRunMinsPerUser"),
        *("AccountingPolicy", "JobArrayTaskLimit", "PartitionDown", "PartitionInactive"),
        *("Reservation", "Reservation,Priority", "MaxPoweredUpNodes"),
        "ReqNodeNotAvail, Reserved for maintenance",
        f"{UNAVAILABLE}n1,QOSGrpCpuLimit",
    ],
    Cause.CAPACITY: [
        *("None", "Resources", "Priority", "Licenses", "Prolog", "Cleaning", "SchedDefer"),
        *("Constraints", "BurstBufferResources", "BurstBufferStageIn", "SomethingNew"),
        *("ReqNodeNotAvail", "ReqNodeNotAvail, May be reserved for other job"),
        "Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority "
        "partitions",
        *(UNAVAILABLE + hosts for hosts in ("", "n1", "n[1-2]", "n1,Invalid", "n2,Priority")),
        *(UNAVAILABLE + hosts for hosts in ("out1", "n[1-2],out1", "n[1-3]", "n1,OUT", "n[1-")),
    ],
}


@pytest.mark.parametrize("cause", REASONS)
def test_each_reason_has_its_cause(cause):
    in_service = {"n1", "n2", "Invalid"}
    found = {reason: reasons.cause("PENDING", reason, in_service) for reason in REASONS[cause]}
    assert found == dict.fromkeys(REASONS[cause], cause)


def test_a_state_of_hold_needs_no_reason():
    assert reasons.cause("SPECIAL_EXIT", "NonZeroExitCode") is Cause.HELD
