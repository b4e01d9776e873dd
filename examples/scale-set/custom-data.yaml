#cloud-config
# A scale set's customData, the same for every pool: take the config from userData.
runcmd:
  - "agent run --config imds: || exit $?"
# runcmd is tried once. If the power failed before the agent had noted its source for the daemon, try again.
bootcmd:
  - |
    if [ -e /var/lib/cloud/instance/sem/config_runcmd ] && [ ! -e /var/lib/azure-node-agent/state.json ]; then
      systemd-run --no-block agent run --config imds:
    fi
