# A Windows worker with a ready client certificate and a managed identity.
# Save it as C:\ProgramData\azure-node-agent\config.yaml, with ca.crt, client.crt and client.key beside it.
# To review the node from any machine:
#   agent run --os windows --root out --config worker-windows.yaml --imds-file instance.json
apiVersion: azure-node-agent/v1
kind: NodeConfig
node:
  labels:
    agentpool: win1
  taints: ["os=windows:NoSchedule"]
cluster:
  apiServer: https://192.0.2.1:6443
  ca: {file: ca.crt}
  dnsIP: 10.0.0.10
credentials:
  clientCert: {file: client.crt}
  clientKey: {file: client.key}
kubelet:
  # On the node the agent asks C:\k\kubelet.exe. Elsewhere it must be told.
  version: 1.34.3
  flags:
    --max-pods: "30"
  config:
    systemReserved: {memory: 2Gi}
cloudProvider:
  config:
    tenantId: 11111111-1111-1111-1111-111111111111
    useManagedIdentityExtension: true
