# One probe. The Job fails on a finding (exit 1) and when the probe cannot see (exit 3).
apiVersion: batch/v1
kind: Job
metadata:
  name: poolproof-probe
spec:
  ttlSecondsAfterFinished: 86400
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
            - --application=checkout*
            - --url=http://checkout/products/1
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
