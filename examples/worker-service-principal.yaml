# A layer over worker.yaml: azure.json holds a service principal in place of a managed identity.
#   CLIENT_SECRET=... agent run --config worker.yaml --config worker-service-principal.yaml
apiVersion: azure-node-agent/v1
kind: NodeConfig
cloudProvider:
  config:
    useManagedIdentityExtension: false
    aadClientId: 33333333-3333-3333-3333-333333333333
    aadClientSecret: {env: CLIENT_SECRET}
