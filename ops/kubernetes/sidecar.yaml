apiVersion: apps/v1
kind: Deployment
metadata:
  name: comove-sidecar
  labels: &labels
    app.kubernetes.io/name: comove
    app.kubernetes.io/component: sidecar
spec:
  replicas: 1
  strategy:
    type: Recreate # old and new settings must not run side by side
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # a Service named comove would set COMOVE_* variables
      terminationGracePeriodSeconds: 15
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: sidecar
          image: comove
          args: [outliers, --config, /etc/comove/comove.toml]
          ports:
            - {name: metrics, containerPort: 9471}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 15
            failureThreshold: 4
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/comove, readOnly: true}
            - {name: secrets, mountPath: /etc/comove-secrets, readOnly: true}
      volumes:
        - name: settings
          configMap: {name: comove}
        - name: secrets
          secret: {secretName: comove, optional: true, defaultMode: 0440}
---
# For Prometheus, which must also see the pods that are not ready.
apiVersion: v1
kind: Service
metadata:
  name: comove-sidecar
  labels: &service-labels
    app.kubernetes.io/name: comove
    app.kubernetes.io/component: sidecar
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: *service-labels
  ports:
    - {name: metrics, port: 9471, targetPort: metrics}
