# Trains on the dialogues in /data/dialogues, then exports and evaluates /data/bundle.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  backoffLimit: 2
  podFailurePolicy:
    rules:
      # Evictions do not count as failures: the next pod resumes from the checkpoint.
      - action: Ignore
        onPodConditions: [{ type: DisruptionTarget, status: "True" }]
  template:
    metadata:
      labels: { app: train }
    spec:
      restartPolicy: Never
      containers:
        - name: train
          image: signavox:train
          args: [all, --dialogues=/data/dialogues, --run=/data/run, --output=/data/bundle]
          env:
            # torch would default to the node's core count, not the CPU limit.
            - name: OMP_NUM_THREADS
              valueFrom:
                resourceFieldRef: { resource: limits.cpu }
          resources:
            requests: { cpu: 4, memory: 8Gi }
            limits: { cpu: 4, memory: 16Gi }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: data
          persistentVolumeClaim: { claimName: data }
        - name: tmp
          emptyDir: { medium: Memory, sizeLimit: 1Gi }
