# A control plane of one node, with no aks-engine. docs/reference/control-plane.md lists the keys that go
# beside it. The scheduler and the controller manager are further entries under files.
apiVersion: azure-node-agent/v1
kind: NodeConfig
role: control-plane
node:
  taints: ["node-role.kubernetes.io/control-plane:NoSchedule"]
cluster:
  apiServer: https://127.0.0.1:6443
  ca: {file: ca.crt}
  apiServerCert: {file: apiserver.crt}
credentials:
  clientCert: {file: client.crt}
  clientKey: {file: client.key}
cloudProvider:
  config:
    tenantId: 11111111-1111-1111-1111-111111111111
    useManagedIdentityExtension: true
controlPlane:
  caKey: {file: ca.key}
  apiServerKey: {file: apiserver.key}
  admin:
    cert: {file: admin.crt}
    key: {file: admin.key}
  aggregation: {enabled: true}
  etcd:
    ca: {file: etcd-ca.crt}
    serverCert: {file: etcd.crt}
    serverKey: {file: etcd.key}
    clientCert: {file: etcd-client.crt}
    clientKey: {file: etcd-client.key}
    members:
      - {peerCert: {file: etcd.crt}, peerKey: {file: etcd.key}}
files:
  - path: /etc/kubernetes/manifests/kube-apiserver.yaml
    content: |
      apiVersion: v1
      kind: Pod
      metadata: {name: kube-apiserver, namespace: kube-system}
      spec:
        hostNetwork: true
        priorityClassName: system-node-critical
        volumes:
          - {name: certs, hostPath: {path: /etc/kubernetes/certs}}
        containers:
          - name: kube-apiserver
            image: registry.example.com/kube-apiserver:v1.34.3
            workingDir: /etc/kubernetes/certs
            volumeMounts:
              - {name: certs, mountPath: /etc/kubernetes/certs, readOnly: true}
            env:
              - {name: NODE_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            command:
              - kube-apiserver
              - --advertise-address=$(NODE_IP)
              - --service-cluster-ip-range=10.0.0.0/16
              - --allow-privileged
              - --authorization-mode=Node,RBAC
              - --enable-admission-plugins=NodeRestriction
              - --client-ca-file=ca.crt
              - --tls-cert-file=apiserver.crt
              - --tls-private-key-file=apiserver.key
              - --etcd-servers=https://127.0.0.1:2379
              - --etcd-cafile=etcd-ca.crt
              - --etcd-certfile=etcdclient.crt
              - --etcd-keyfile=etcdclient.key
              - --kubelet-client-certificate=apiserver.crt
              - --kubelet-client-key=apiserver.key
              - --kubelet-preferred-address-types=InternalIP
              - --service-account-issuer=https://kubernetes.default.svc
              - --service-account-key-file=apiserver.key
              - --service-account-signing-key-file=apiserver.key
              - --requestheader-client-ca-file=proxy-ca.crt
              - --requestheader-allowed-names=aggregator
              - --requestheader-username-headers=X-Remote-User
              - --requestheader-group-headers=X-Remote-Group
              - --requestheader-extra-headers-prefix=X-Remote-Extra-
              - --proxy-client-cert-file=proxy.crt
              - --proxy-client-key-file=proxy.key
