# A layer over worker.yaml that tunes one pool.
#   agent run --config worker.yaml --config worker-pool-settings.yaml
apiVersion: azure-node-agent/v1
kind: NodeConfig
kubelet:
  reserve: {cpu: true, memory: true}
sysctls:
  net.core.somaxconn: 16384
containerd:
  registries:
    docker.io:
      mirrors: [https://mirror.example.com]
  config:
    plugins:
      io.containerd.grpc.v1.cri:
        max_concurrent_downloads: 10
files:
  - path: /opt/bin/prepare-scratch
    mode: "0755"
    content: |
      #!/bin/sh -e
      mkdir -p "$1"
      chmod 1777 "$1"
hooks:
  - name: scratch
    command: [/opt/bin/prepare-scratch, /var/scratch]
    timeout: 1m
