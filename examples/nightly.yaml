# A nightly reload of one schema. docs/nightly.md walks through it.
#   datatrans apply examples/nightly.yaml && datatrans plan sales && datatrans up
jobs:
  sales:
    source: ${ERP}
    target: ${DW}
    repository: ${REPO}
    schemas: sales
    polling_frequency: ${POLL:3}
    until: all
    timeout: 20h

    table_action:
      "*": SYNC
      sales.prices: TRUNCATE
      sales.audit_*: MERGE
    schema_changes: follow
    verify:
      sales.payments: checksum

    exclude_columns: sales.*.password_hash
    remap_data:
      sales.customers.email: md5(email) || '@masked.example'

    max_shrink: 50%
    min_rows:
      sales.prices: 1

    post_sql: INSERT INTO reports.loads SELECT '{table}', count(*), now() FROM {table}
    final_sql: REFRESH MATERIALIZED VIEW reports.revenue

    deadline: ${DEADLINE:06:00 Asia/Seoul}
    notify:
      - ${MAIL}
      - ${WEBHOOK}

schedules:
  sales-nightly:
    job: sales
    trigger:
      cron: ${START:0 1 * * *}
      timezone: Asia/Seoul
