apiVersion: apps/v1
kind: Deployment
metadata:
  name: leafpool
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 0 # an update needs no spare GPU
      maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: leafpool
  template:
    metadata:
      labels:
        app.kubernetes.io/name: leafpool
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # A Service named leafpool would set LEAFPOOL_PORT=tcp://..., which the server reads as --port.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 40 # preStop, LEAFPOOL_GRACE_SECONDS, and time to exit
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: leafpool
          image: leafpool
          env:
            - name: LEAFPOOL_TOKEN_FILE
              value: /etc/leafpool/token
            - name: LEAFPOOL_DEVICE
              value: cuda
            - name: LEAFPOOL_TREE_MEMORY_MB
              value: "4096"
            - name: LEAFPOOL_GRACE_SECONDS
              value: "25"
          ports:
            - name: grpc
              containerPort: 50051
            - name: health
              containerPort: 50052
            - name: metrics
              containerPort: 9464
          startupProbe:
            grpc:
              port: 50052
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            grpc:
              port: 50052
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            grpc:
              port: 50052
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 4
          lifecycle:
            preStop: # lets DNS forget this pod before it refuses calls
              exec:
                command: [sleep, "5"]
          resources:
            requests:
              cpu: "3" # the event loop, a search thread, and a model's thread
              memory: 12Gi
            limits:
              memory: 12Gi
              nvidia.com/gpu: 1
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: secret
              mountPath: /etc/leafpool
              readOnly: true
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: secret
          secret:
            secretName: leafpool
        - name: tmp
          emptyDir: {}
