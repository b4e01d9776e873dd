version: "2"

run:
  build-tags: [manpages]
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - godox
    - lll
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      # Imports point down the table in docs/architecture.md. Each rule lists what a layer may import of this module.
      rules:
        daemon:
          files: ["${base-path}/agent/daemon/**", "!$test"]
          list-mode: lax
          deny: &ours [{pkg: azure-node-agent, desc: imports point down the table in docs/architecture.md}]
          allow: [azure-node-agent/agent, azure-node-agent/steps$, azure-node-agent/metadata]
        inspect:
          files: ["${base-path}/agent/inspect/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [azure-node-agent/agent, azure-node-agent/steps, azure-node-agent/metadata]
        graph:
          files: ["${base-path}/steps/*.go", "${base-path}/steps/doctor/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [
            azure-node-agent/steps, azure-node-agent/agent$, azure-node-agent/agent/store,
            azure-node-agent/agent/report, azure-node-agent/agent/fault, azure-node-agent/agent/secret,
            azure-node-agent/agent/retry, azure-node-agent/agent/plaintext, azure-node-agent/metadata,
            azure-node-agent/agent/pki, azure-node-agent/agent/host, azure-node-agent/agent/resource,
            azure-node-agent/agent/config, azure-node-agent/agent/load, azure-node-agent/agent/cluster]
        subjects:
          files: [
            "${base-path}/steps/system/**", "${base-path}/steps/runtime/**", "${base-path}/steps/cloud/**",
            "${base-path}/steps/join/**", "${base-path}/steps/kubelet/**", "${base-path}/steps/controlplane/**",
            "!$test"]
          list-mode: lax
          deny: *ours
          allow: [
            azure-node-agent/steps/system/, azure-node-agent/steps/runtime/, azure-node-agent/steps/cloud/,
            azure-node-agent/steps/join/, azure-node-agent/steps/kubelet/, azure-node-agent/steps/controlplane/,
            azure-node-agent/steps/step$, azure-node-agent/steps/facts, azure-node-agent/steps/internal,
            azure-node-agent/agent/fault, azure-node-agent/agent/secret, azure-node-agent/agent/retry,
            azure-node-agent/agent/plaintext, azure-node-agent/metadata, azure-node-agent/agent/pki,
            azure-node-agent/agent/host, azure-node-agent/agent/resource, azure-node-agent/agent/config,
            azure-node-agent/agent/load, azure-node-agent/agent/cluster]
        facts:
          files: [
            "${base-path}/steps/step/**", "${base-path}/steps/facts/**", "${base-path}/steps/internal/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [
            azure-node-agent/steps/step$, azure-node-agent/steps/facts, azure-node-agent/steps/internal,
            azure-node-agent/agent/fault, azure-node-agent/agent/secret, azure-node-agent/agent/retry,
            azure-node-agent/agent/plaintext, azure-node-agent/metadata, azure-node-agent/agent/pki,
            azure-node-agent/agent/host, azure-node-agent/agent/resource, azure-node-agent/agent/config,
            azure-node-agent/agent/load, azure-node-agent/agent/cluster]
        engine:
          files: [
            "${base-path}/agent/*.go", "${base-path}/agent/store/**", "${base-path}/agent/report/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [
            azure-node-agent/agent/store, azure-node-agent/agent/report, azure-node-agent/agent/fault,
            azure-node-agent/agent/secret, azure-node-agent/agent/retry, azure-node-agent/agent/plaintext,
            azure-node-agent/metadata, azure-node-agent/agent/pki, azure-node-agent/agent/host,
            azure-node-agent/agent/resource, azure-node-agent/agent/config, azure-node-agent/agent/load]
        load:
          files: ["${base-path}/agent/load/**", "${base-path}/agent/cluster/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [
            azure-node-agent/agent/cluster, azure-node-agent/agent/fault, azure-node-agent/agent/secret,
            azure-node-agent/agent/retry, azure-node-agent/agent/plaintext, azure-node-agent/metadata,
            azure-node-agent/agent/pki, azure-node-agent/agent/host, azure-node-agent/agent/resource,
            azure-node-agent/agent/config]
        config:
          files: ["${base-path}/agent/config/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [
            azure-node-agent/agent/fault, azure-node-agent/agent/secret, azure-node-agent/agent/retry,
            azure-node-agent/agent/plaintext, azure-node-agent/metadata, azure-node-agent/agent/pki,
            azure-node-agent/agent/host, azure-node-agent/agent/resource, azure-node-agent/agent/config]
        host:
          files: [
            "${base-path}/systemd/**", "${base-path}/agent/host/**", "${base-path}/agent/resource/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [
            azure-node-agent/agent/fault, azure-node-agent/agent/secret, azure-node-agent/agent/retry,
            azure-node-agent/agent/plaintext, azure-node-agent/metadata, azure-node-agent/agent/pki,
            azure-node-agent/agent/host, azure-node-agent/agent/resource]
        bottom:
          files: [
            "${base-path}/metadata/**", "${base-path}/agent/pki/**", "${base-path}/agent/fault/**",
            "${base-path}/agent/secret/**", "${base-path}/agent/retry/**", "${base-path}/agent/plaintext/**",
            "!$test"]
          list-mode: lax
          deny: *ours
          allow: [
            azure-node-agent/agent/fault, azure-node-agent/agent/secret, azure-node-agent/agent/retry,
            azure-node-agent/agent/plaintext, azure-node-agent/metadata, azure-node-agent/agent/pki]
    lll:
      line-length: 120
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      - {linters: [lll], source: 'jsonschema:"'} # a struct tag cannot be wrapped
    presets:
      - comments # a name that explains itself needs no comment
      - std-error-handling # Close, Flush, Remove and printing

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
