apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: signavox
resources: [job.yaml]
components: [../../hardening]
