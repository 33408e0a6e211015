apiVersion: 1
providers:
  - name: comove
    type: file
    options:
      path: /etc/grafana/dashboards
