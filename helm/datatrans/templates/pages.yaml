{{- range $component, $probe := dict "flower" "/healthcheck" "web" "/healthz" }}
{{- if (get $.Values $component).enabled }}
{{- $it := dict "root" $ "component" $component "replicas" 1 "probe" $probe "args" (list $component) }}
{{- if (get $.Values $component).actions }}
{{- $_ := set $it "args" (list $component "--actions") }}
{{- end }}
---
{{ include "datatrans.deployment" $it }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "datatrans.metadata" $it | nindent 2 }}
spec:
  selector:
    {{- include "datatrans.selector" $it | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: http}
{{- end }}
{{- end }}
