# Two servers on one PostgreSQL. No cluster has run this file: see docs/pools.md.
apiVersion: v1
kind: Service
metadata:
  name: tilldawn
  namespace: tilldawn
spec:
  selector: {app: tilldawn-server}
  sessionAffinity: ClientIP # a sign-in link works only on the server that made it
  ports:
    - {name: api, port: 7373}
---
# Gives each server's relay a name of its own, since each has its own pinned certificate.
apiVersion: v1
kind: Service
metadata:
  name: tilldawn-relays
  namespace: tilldawn
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: tilldawn-server}
  ports:
    - {name: relay, port: 7374}
---
# Servers need the repositories at the same paths.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tilldawn-repos
  namespace: tilldawn
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tilldawn
  namespace: tilldawn
spec:
  serviceName: tilldawn-relays
  replicas: 2
  selector:
    matchLabels: {app: tilldawn-server}
  template:
    metadata:
      labels: {app: tilldawn-server}
    spec:
      enableServiceLinks: false # they would be read as settings
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: registry.example.org/tilldawn:0.2.0 # with `latest`, a restart could migrate under the other server
          args: [up, --host, 0.0.0.0, --slots, "0"]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: TILLDAWN_HOME
              value: /data/home # a folder of its own, since the volume's top belongs to root
            - name: TILLDAWN_DB
              valueFrom:
                secretKeyRef: {name: tilldawn-db, key: url}
            - name: TILLDAWN_ALLOWED_HOSTS
              value: '["tilldawn", "tilldawn.tilldawn.svc"]'
            - name: TILLDAWN_RELAY__ADVERTISE
              value: '["wss://$(POD_NAME).tilldawn-relays.tilldawn.svc:7374"]'
          ports:
            - {name: api, containerPort: 7373}
            - {name: relay, containerPort: 7374}
          # /healthz also fails while the database is away, which a restart would not cure.
          readinessProbe:
            httpGet: {path: /healthz, port: api}
            timeoutSeconds: 5
          livenessProbe:
            tcpSocket: {port: api}
            initialDelaySeconds: 120
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /data}
            - {name: repos, mountPath: /repos}
      volumes:
        - name: repos
          persistentVolumeClaim: {claimName: tilldawn-repos}
  # The home holds the server's identity and its relay's certificate.
  volumeClaimTemplates:
    - metadata: {name: home}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 5Gi}
