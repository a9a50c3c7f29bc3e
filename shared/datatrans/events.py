"""Events: facts that triggers can wait for."""

from enum import StrEnum


class EventType(StrEnum):
    TABLE_UPDATED = "table_updated"
    DATA_UPDATED = "data_updated"
    JOB_SUCCEEDED = "job_succeeded"
    NEW_LOGIC = "new_logic"
    SCHEDULE_SUCCEEDED = "schedule_succeeded"
    SCHEDULE_FAILED = "schedule_failed"
    MEDIA_SET_UPDATED = "media_set_updated"
