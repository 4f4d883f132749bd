# A server with `goodput proxy` beside it. It needs Kubernetes 1.30 or later.
apiVersion: apps/v1
kind: Deployment
metadata: { name: llm }
spec:
  selector: { matchLabels: { app: llm } }
  template:
    metadata:
      labels: { app: llm }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9464" }
    spec:
      terminationGracePeriodSeconds: 140
      # With restartPolicy Always, this is stopped only after the proxy has drained.
      initContainers:
        - name: server
          restartPolicy: Always
          image: vllm/vllm-openai
          # The proxy starts only once the model is loaded. Until it has traffic, it could not tell.
          startupProbe:
            exec: { command: [curl, --fail, "http://127.0.0.1:8000/health"] }
            periodSeconds: 5
            failureThreshold: 360
          args: [--model, HuggingFaceTB/SmolLM2-135M-Instruct, --host, 127.0.0.1]
          resources: { limits: { nvidia.com/gpu: "1" } }
      containers:
        - name: proxy
          image: registry.example/goodput
          command: [goodput, proxy]
          args:
            - --upstream=http://127.0.0.1:8000
            - --listen=0.0.0.0:3000
            - --admin-listen=0.0.0.0:9464
            - --config=/etc/goodput/slo.toml
            - --drain-timeout=2m
          ports:
            - { name: llm, containerPort: 3000 }
            - { name: admin, containerPort: 9464 }
          # The proxy has waited long enough before it says 503, so one probe decides.
          readinessProbe:
            httpGet: { path: /ready, port: admin }
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 1
          livenessProbe: { httpGet: { path: /health, port: admin } }
          # Time for the Service to stop sending new connections.
          lifecycle: { preStop: { sleep: { seconds: 5 } } }
          volumeMounts: [{ name: config, mountPath: /etc/goodput }]
      volumes: [{ name: config, configMap: { name: goodput } }]
