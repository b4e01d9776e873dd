# A worker with a ready client certificate and a managed identity.
# Save it as /etc/azure-node-agent/config.yaml, with ca.crt, client.crt and client.key beside it.
# IMDS supplies the node's name, address, zone, subscription and resource group.
apiVersion: azure-node-agent/v1
kind: NodeConfig
node:
  labels:
    agentpool: pool1
cluster:
  apiServer: https://192.0.2.1:6443
  ca: {file: ca.crt}
  dnsIP: 10.0.0.10
credentials:
  clientCert: {file: client.crt}
  clientKey: {file: client.key}
kubelet:
  flags:
    --max-pods: "30"
cloudProvider:
  config:
    tenantId: 11111111-1111-1111-1111-111111111111
    useManagedIdentityExtension: true
