#cloud-config
# A scale set's customData, the same for every pool: take the config from userData.
runcmd:
  - "agent run --config imds: || exit $?"
