# An Argo Rollouts step that aborts the rollout unless one probe of the canary passes.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: poolproof-probe
spec:
  args:
    - name: canary # the canary's application_name
    - name: stable # the stable release's
    - name: url # a GET on the canary that needs the pool
  metrics:
    - name: pool
      count: 1
      failureLimit: 0
      inconclusiveLimit: 0
      consecutiveErrorLimit: 0
      provider:
        job:
          spec:
            backoffLimit: 0 # a retry would let a second window overrule a finding
            activeDeadlineSeconds: 300
            template:
              spec:
                restartPolicy: Never
                automountServiceAccountToken: false
                containers:
                  - name: probe
                    image: poolproof # built from deploy/Dockerfile; put your registry's name for it here
                    args:
                      - probe
                      - --for=30s
                      - "--application={{args.canary}}"
                      - "--stable={{args.stable}}"
                      - "--url={{args.url}}"
                      - --out=/tmp/reports
                    envFrom:
                      - secretRef:
                          name: poolproof-probe # PGHOST, PGDATABASE, PGUSER, PGPASSWORD, PGSSLMODE
                    resources:
                      requests: { cpu: 100m, memory: 128Mi }
                      limits: { memory: 512Mi }
                    securityContext:
                      runAsNonRoot: true
                      readOnlyRootFilesystem: true
                      allowPrivilegeEscalation: false
                      capabilities: { drop: [ALL] }
                      seccompProfile: { type: RuntimeDefault }
                    volumeMounts:
                      - { name: tmp, mountPath: /tmp }
                volumes:
                  - { name: tmp, emptyDir: {} }
