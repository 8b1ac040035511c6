# Imports the recordings listed in /data/recordings/index.csv into /data/lexicon.
apiVersion: batch/v1
kind: Job
metadata:
  name: import
spec:
  backoffLimit: 2
  podFailurePolicy:
    rules:
      # Evictions do not count as failures: the next pod resumes the import.
      - action: Ignore
        onPodConditions: [{ type: DisruptionTarget, status: "True" }]
  template:
    metadata:
      labels: { app: import }
    spec:
      restartPolicy: Never
      containers:
        - name: import
          image: signavox:train
          # The default worker count is the node's core count, not the CPU limit.
          args: [import, /data/recordings/index.csv, --output=/data/lexicon, --jobs=4]
          resources:
            requests: { cpu: 4, memory: 2Gi }
            limits: { cpu: 4, memory: 4Gi }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: data
          persistentVolumeClaim: { claimName: data }
        - name: tmp
          emptyDir: { medium: Memory, sizeLimit: 1Gi }
