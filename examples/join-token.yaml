# A worker that joins with a bootstrap token from Key Vault. Nothing here is secret, so it may be user data.
# The VM's managed identity needs the Key Vault Secrets User role.
# `kubeadm token create --print-join-command` prints the endpoint, the token and the hash.
apiVersion: azure-node-agent/v1
kind: NodeConfig
discovery:
  bootstrapToken:
    apiServerEndpoint: 192.0.2.1:6443
    token: {keyVault: "https://example.vault.azure.net/secrets/join-token"}
    caCertHashes: ["sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"]
cloudProvider:
  config:
    useManagedIdentityExtension: true
