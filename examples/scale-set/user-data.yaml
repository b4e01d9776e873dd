# The config of a scale set. `agent config user-data` makes user data of it, which any process on a VM can read.
# So the token stays in Key Vault. `kubeadm token create --print-join-command` prints it, the endpoint and the hash.
apiVersion: azure-node-agent/v1
kind: NodeConfig
node:
  labels: {agentpool: pool1}
discovery:
  bootstrapToken:
    apiServerEndpoint: 192.0.2.1:6443
    token: {keyVault: "https://example.vault.azure.net/secrets/join-token"}
    caCertHashes: ["sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"]
cloudProvider:
  config:
    useManagedIdentityExtension: true
