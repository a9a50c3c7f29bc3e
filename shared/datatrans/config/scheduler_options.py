"""A scheduler's own settings: the file's `scheduler:` mapping, which are keywords for a Scheduler."""

from datetime import timedelta
from typing import Annotated

from pydantic import BeforeValidator, PlainValidator

from datatrans.parsing.durations import parse_duration
from datatrans.parsing.parameters import Parameters, count_of
from datatrans.parsing.values import parse_name


class SchedulerOptions(Parameters):
    pool_size: Annotated[int, count_of("pool_size", 1, 1000)] = 10
    thread_name_prefix: Annotated[str, PlainValidator(lambda value: parse_name(value, "prefix"))] = (
        "scheduling-"
    )
    await_termination: Annotated[bool, BeforeValidator(lambda value: str(value).strip())] = False
    await_termination_period: Annotated[timedelta, BeforeValidator(lambda value: parse_duration(value))] = (
        timedelta(seconds=30)
    )
