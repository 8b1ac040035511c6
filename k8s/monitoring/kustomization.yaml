apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [server.yaml]
configMapGenerator:
  - name: prometheus
    files: [prometheus.yml, rules.yml]
  - name: signavox-dashboard
    files: [signavox.json=grafana/dashboard.json]
    options:
      # Grafana's sidecar selects dashboards by this label.
      labels: { grafana_dashboard: "1" }
      disableNameSuffixHash: true
