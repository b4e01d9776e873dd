# scripts/package.sh runs nfpm in a folder that holds the binary and the tree that scripts/stage.sh made.
name: azure-node-agent
version: ${VERSION}
release: 1
arch: ${ARCH}
platform: linux
section: admin
priority: optional
maintainer: ${MAINTAINER}
license: MIT
description: |-
  Turns an Azure VM into a Kubernetes node
  The agent writes the certificates, cloud provider config and kubelet settings
  of a VM whose image already holds kubelet and a container runtime, starts
  kubelet, and keeps the node matching its config.

changelog: changelog.yaml

overrides:
  deb:
    scripts:
      postinstall: packaging/deb/postinst
      preremove: packaging/deb/prerm
      postremove: packaging/deb/postrm
  rpm:
    scripts:
      postinstall: packaging/rpm/post
      preremove: packaging/rpm/preun
      postremove: packaging/rpm/postun

rpm:
  # The default is this machine's name, which would make builds differ.
  buildhost: reproducible
  group: System/Management

# Keep this list last: scripts/package.sh appends the unit, the manual pages and the documents, one by one, since
# nfpm cannot mark a whole folder as rpm documentation.
contents:
  - {src: agent, dst: /usr/bin/agent, file_info: {mode: 0755}}
  - {src: usr/share/azure-node-agent, dst: /usr/share/azure-node-agent, type: tree}
  - {src: usr/share/bash-completion, dst: /usr/share/bash-completion}
  - {src: usr/share/fish, dst: /usr/share/fish}
  - {dst: /etc/azure-node-agent, type: dir}

  - {packager: deb, src: usr/share/zsh/site-functions/_agent, dst: /usr/share/zsh/vendor-completions/_agent}
  - {packager: deb, src: LICENSE, dst: /usr/share/doc/azure-node-agent/copyright}
  - {packager: deb, src: packaging/deb/lintian-overrides, dst: /usr/share/lintian/overrides/azure-node-agent}

  - {packager: rpm, src: usr/share/zsh/site-functions/_agent, dst: /usr/share/zsh/site-functions/_agent}
  - {packager: rpm, dst: /usr/share/licenses/azure-node-agent, type: dir}
  - {packager: rpm, src: LICENSE, dst: /usr/share/licenses/azure-node-agent/LICENSE, type: license}
