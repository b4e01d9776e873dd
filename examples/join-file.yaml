# A worker that finds its cluster in a kubeconfig in the image, which holds a server and a CA but no user.
apiVersion: azure-node-agent/v1
kind: NodeConfig
discovery:
  file:
    kubeConfigPath: /etc/azure-node-agent/cluster-info.yaml
  tlsBootstrapToken: {keyVault: "https://example.vault.azure.net/secrets/join-token"}
cloudProvider:
  config:
    useManagedIdentityExtension: true
