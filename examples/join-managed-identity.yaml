# A worker that joins as the VM's managed identity. Nothing here is secret or expires, so it may be user data.
# The audience is an application registered for this cluster alone. ca.crt is the cluster's CA, beside this file.
# `agent manifests` prints what the cluster needs, and with --authentication what its API server does.
apiVersion: azure-node-agent/v1
kind: NodeConfig
cluster:
  apiServer: https://192.0.2.1:6443
  ca: {file: ca.crt}
discovery:
  managedIdentity:
    audience: api://11111111-1111-1111-1111-111111111111
cloudProvider:
  config:
    useManagedIdentityExtension: true
