# A layer over worker.yaml for a pool that runs untrusted work. With all three flags empty the node
# gets no azure.json and no cloud credential, and loses any that an earlier run wrote.
#   agent run --config worker.yaml --config worker-no-cloud-config.yaml
apiVersion: azure-node-agent/v1
kind: NodeConfig
kubelet:
  flags:
    --cloud-provider: ""
    --cloud-config: ""
    --azure-container-registry-config: ""
