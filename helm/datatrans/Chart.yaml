apiVersion: v2
name: datatrans
description: Copies tables between Oracle and PostgreSQL when they turn READY, or on cron and event triggers
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
