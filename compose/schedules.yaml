jobs:
  sales:
    source: ${SAMPLE}/source
    target: ${SAMPLE}/target
    repository: ${SAMPLE}/repository
    schemas: [SALES]
    table_action: TRUNCATE
    until: stopped
schedules:
  # One run watches the status table for good. If it ever ends, another starts.
  watch_sales:
    job: sales
    trigger: {fixed_delay: 10s}
