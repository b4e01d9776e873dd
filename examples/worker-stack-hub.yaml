# A layer over worker.yaml for Azure Stack Hub with ADFS and a certificate credential.
# Put azurestackcloud.json, client.pfx and stamp-ca.crt beside it.
#   PFX_PASSWORD=... agent run --config worker.yaml --config worker-stack-hub.yaml
apiVersion: azure-node-agent/v1
kind: NodeConfig
trustedCAs:
  - {file: stamp-ca.crt}
cloudProvider:
  environment: {file: azurestackcloud.json}
  clientCert: {file: client.pfx}
  config:
    identitySystem: adfs
    useManagedIdentityExtension: false
    useInstanceMetadata: false
    aadClientId: 33333333-3333-3333-3333-333333333333
    aadClientCertPassword: {env: PFX_PASSWORD}
