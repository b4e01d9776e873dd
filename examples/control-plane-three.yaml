# A layer over control-plane.yaml for three members. It is the same on each: a node finds itself
# by name or address, and reads only its own peer certificate.
controlPlane:
  etcd:
    members:
      - {name: cp-0, address: 192.0.2.10, peerCert: {file: etcd.crt}, peerKey: {file: etcd.key}}
      - {name: cp-1, address: 192.0.2.11, peerCert: {file: etcd.crt}, peerKey: {file: etcd.key}}
      - {name: cp-2, address: 192.0.2.12, peerCert: {file: etcd.crt}, peerKey: {file: etcd.key}}
