# kubectl apply -k ops/kubernetes, once the image and comove.toml are yours. docs/deploy.md describes it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [worker.yaml, sidecar.yaml]

images:
  - name: comove
    newName: registry.example.com/comove
    newTag: 0.3.1

# Its name ends in a hash, so a change of settings restarts the pods.
configMapGenerator:
  - name: comove
    files: [comove.toml]
