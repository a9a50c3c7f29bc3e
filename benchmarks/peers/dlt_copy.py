"""dlt with connectorx: python dlt_copy.py SOURCE TARGET TABLE FOLDER"""

import os
import sys

os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"

import dlt
from dlt.sources.sql_database import sql_table

source, target, table, folder = sys.argv[1:]
pipeline = dlt.pipeline("bench", folder, destination=dlt.destinations.postgres(target), dataset_name="public")
pipeline.run(sql_table(source, table, backend="connectorx"), loader_file_format="csv")
