apiVersion: v1
kind: Namespace
metadata:
  name: signavox
  labels:
    pod-security.kubernetes.io/enforce: restricted
