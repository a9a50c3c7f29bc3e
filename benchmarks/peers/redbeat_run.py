"""RedBeat: python redbeat_run.py BROKER NUMBER INSTANT. Stores entries due at that whole minute, then beats."""

import sys
from datetime import UTC, datetime

from celery import Celery
from celery.schedules import crontab
from redbeat import RedBeatSchedulerEntry

broker, number, instant = sys.argv[1], int(sys.argv[2]), datetime.fromtimestamp(int(sys.argv[3]), UTC)
app = Celery("bench", broker=broker)
app.conf.update(timezone="UTC", beat_max_loop_interval=1, task_ignore_result=True)
for index in range(number):
    due = crontab(minute=instant.minute, hour=instant.hour, app=app)
    RedBeatSchedulerEntry(f"s{index}", "nothing", due, app=app, last_run_at=datetime.now(UTC)).save()
print("stored", flush=True)
app.Beat(scheduler="redbeat.RedBeatScheduler", loglevel="WARNING", quiet=True).run()
