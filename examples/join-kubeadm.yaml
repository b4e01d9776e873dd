# kubeadm's own JoinConfiguration, as Cluster API writes it, and a second document for what it has no field for.
apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
discovery:
  bootstrapToken:
    apiServerEndpoint: 192.0.2.1:6443
    token: abcdef.0123456789abcdef
    caCertHashes: ["sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"]
nodeRegistration:
  taints:
    - {key: node.cluster.x-k8s.io/uninitialized, effect: NoSchedule}
  kubeletExtraArgs:
    - {name: cloud-provider, value: external}
    - {name: node-labels, value: agentpool=pool1}
---
apiVersion: azure-node-agent/v1
kind: NodeConfig
successMarker: /run/cluster-api/bootstrap-success.complete
cloudProvider:
  write: never # Cluster API writes azure.json itself
