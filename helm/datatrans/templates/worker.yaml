{{- $worker := .Values.worker }}
{{- $it := dict "root" . "component" "worker" "grace" (add $worker.drainSeconds 30) }}
{{- $_ := set $it "args" (list "worker" (printf "--concurrency=%d" (int $worker.concurrency)) (printf "--drain=%ds" (int $worker.drainSeconds))) }}
{{- if not $worker.autoscaling.enabled }}
{{- $_ := set $it "replicas" $worker.replicas }}
{{- end }}
{{ include "datatrans.deployment" $it }}
---
{{ include "datatrans.budget" $it }}
{{- if $worker.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "datatrans.metadata" $it | nindent 2 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "datatrans.name" $it }}
  minReplicas: {{ $worker.autoscaling.minReplicas }}
  maxReplicas: {{ $worker.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: {{ $worker.autoscaling.targetCPUUtilizationPercentage }}
  behavior:
    # A worker that waits for an index build uses no CPU, and is still at work.
    scaleDown:
      stabilizationWindowSeconds: 1800
{{- end }}
