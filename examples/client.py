"""Copies the schema SALES from $ERP to $DW now, and schedules it for mornings after the ERP's export."""

import os

from datatrans import Client, Cron, Event, Job

job = Job(source=os.environ["ERP"], target=os.environ["DW"], schemas=["SALES"], table_action="TRUNCATE")

with Client() as client:
    result = client.submit(job).wait(timeout=600)
    for transfer in result.transfers:
        print(f"{transfer.table}: {transfer.state}, {transfer.rows} rows")
    if not result.succeeded:
        raise SystemExit(result.error)

    trigger = Cron("0 9 * * MON-FRI", timezone="Asia/Seoul") & Event("media_set_updated", "erp-export")
    print("Stored:", client.schedule("morning", trigger, job=job).words)
    print("Awaited:", *client.explain("morning").awaited)

    client.publish("media_set_updated", "erp-export")
    print("Next instant:", client.explain("morning").next_instants[0])
