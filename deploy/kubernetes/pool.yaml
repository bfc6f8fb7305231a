# The pool "cloud", scaled by KEDA. No cluster has run this file: see docs/pools.md.
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: tilldawn-metrics
  namespace: tilldawn
spec:
  secretTargetRef:
    - {parameter: token, name: tilldawn-metrics, key: token}
---
# Jobs, because a runner knows when it is idle. Scaling a Deployment down would pick busy ones too.
apiVersion: keda.sh/v1alpha1
kind: ScaledJob
metadata:
  name: tilldawn-cloud
  namespace: tilldawn
spec:
  pollingInterval: 30
  maxReplicaCount: 20
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 10
  rollout: {strategy: gradual} # editing this file stops no runner
  scalingStrategy: {strategy: accurate} # the metric leaves out the cards that are running
  triggers:
    - type: metrics-api
      metadata:
        url: http://tilldawn.tilldawn.svc:7373/metrics
        format: prometheus
        valueLocation: tilldawn_cards_waiting{label="cloud"}
        targetValue: "2" # a runner's slots
        authMode: bearer
      authenticationRef: {name: tilldawn-metrics}
  jobTargetRef:
    backoffLimit: 0
    template:
      metadata:
        labels: {app: tilldawn-runner}
      spec:
        restartPolicy: Never
        terminationGracePeriodSeconds: 90 # a runner takes up to 80 s to hand in its work
        enableServiceLinks: false # they would be read as settings
        automountServiceAccountToken: false
        # The sandbox makes namespaces and mounts /proc, which the default profiles forbid.
        hostUsers: false
        securityContext:
          runAsNonRoot: true
          fsGroup: 1000
          seccompProfile: {type: Unconfined}
          appArmorProfile: {type: Unconfined}
        containers:
          - name: runner
            image: registry.example.org/tilldawn:0.2.0
            args: [runner, up, --invite, "@/secrets/invite", --slots, "2", --exit-when-idle, 5m]
            env:
              - {name: TILLDAWN_HOME, value: /data/home}
            envFrom:
              - secretRef: {name: tilldawn-agents}
            resources:
              requests: {cpu: 2000m, memory: 4Gi, ephemeral-storage: 20Gi}
              limits: {memory: 8Gi}
            securityContext:
              procMount: Unmasked
              allowPrivilegeEscalation: false
              capabilities: {drop: [ALL]}
            volumeMounts:
              - {name: home, mountPath: /data}
              - {name: invite, mountPath: /secrets, readOnly: true}
        volumes:
          - name: home
            emptyDir: {}
          - name: invite
            secret: {secretName: tilldawn-invite}
