# Scales the Deployment of kubernetes.yaml. It needs KEDA, and the rules of `goodput rules`.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: { name: llm }
spec:
  scaleTargetRef: { name: llm }
  # With no replica, nothing would measure the demand.
  minReplicaCount: 1
  maxReplicaCount: 20
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        query: fleet:llm_replicas:needed
        threshold: "1"
        # Otherwise a missing value would read as zero.
        ignoreNullValues: "false"
