apiVersion: azure-node-agent/v1
kind: NodeConfig
noSuchField: true
