# datatrans up examples/schedules.yaml
#
# ERP and DW are connections. They come from the environment, so that no password is in this file.

properties:
  zone: ${BUSINESS_ZONE:Asia/Seoul}

x-connections: &erp-to-dw
  source: ${ERP}
  target: ${DW}

jobs:
  sales: {<<: *erp-to-dw, schemas: [SALES], table_action: TRUNCATE}
  billing: {<<: *erp-to-dw, schemas: [BILLING], table_action: MERGE}

schedules:
  # Each night, or as soon as the ERP says that both halves of its export are done.
  sales:
    job: sales
    trigger:
      or:
        - {cron: "0 2 * * *", timezone: "${zone}"}
        - and:
            - {event: media_set_updated, subject: orders-export}
            - {event: media_set_updated, subject: customers-export}

  # After each success of the schedule above.
  billing:
    job: billing
    trigger: {event: schedule_succeeded, subject: sales}

  # At nine on workdays, but only if there has been something new since the last time.
  morning:
    job: billing
    missed: skip
    trigger:
      and:
        - {cron: "0 9 * * MON-FRI", timezone: "${zone}"}
        - or:
            - {event: table_updated, subject: SALES.ORDERS}
            - {event: new_logic, subject: billing}

scheduler:
  pool_size: 4
  await_termination: true
  await_termination_period: 10s
