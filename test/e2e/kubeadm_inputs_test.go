//go:build linux

package e2e

// joinInput is given to two nodes alike. $ENDPOINT, $TOKEN and $PIN are the cluster's, and $NAME and $IP the node's.
type joinInput struct {
	name string
	// quick inputs run without -all-joins.
	quick bool
	// files are there before the boot.
	files map[string]string
	// The join is either a shell script or cloud-init's user data.
	script, userData string
	// nodeName is what the Node must be called. Default: $NAME.
	nodeName string
	// has are values that kubeadm's node must have, so that an input that does nothing cannot pass.
	has map[string]string
	// own are values that only the agent's node has, and the manual's differences do not cover.
	own map[string]string
}

const (
	// A container fails some of kubeadm's checks.
	noChecks = " --ignore-preflight-errors=all"
	joinLine = "kubeadm join $ENDPOINT --token $TOKEN --discovery-token-ca-cert-hash $PIN" + noChecks
	joinFile = "kubeadm join --config /etc/join.yaml" + noChecks

	joinV3         = "apiVersion: kubeadm.k8s.io/v1beta3\nkind: JoinConfiguration\n"
	joinV4         = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: JoinConfiguration\n"
	tokenDiscovery = "discovery:\n" +
		"  bootstrapToken: {apiServerEndpoint: '$ENDPOINT', token: $TOKEN, caCertHashes: ['$PIN']}\n"

	clusterKubeconfig = `{apiVersion: v1, kind: Config, current-context: a,
clusters: [{name: a, cluster: {server: "https://$ENDPOINT", certificate-authority-data: $CA}}],`

	clusterAPIAzureJSON = `{"cloud": "AzurePublicCloud", "vmType": "vmss", "useManagedIdentityExtension": true}`
)

// clusterAPIInput has the shape that Cluster API's bootstrap provider gives a worker of the Azure templates.
var clusterAPIInput = joinInput{
	name: "Cluster API's cloud-config",
	userData: `## template: jinja
#cloud-config

write_files:
-   path: /etc/kubernetes/azure.json
    owner: root:root
    permissions: '0644'
    content: '` + clusterAPIAzureJSON + `'
-   path: /run/kubeadm/kubeadm-join-config.yaml
    owner: root:root
    permissions: '0640'
    content: |
      ---
      apiVersion: kubeadm.k8s.io/v1beta4
      discovery:
        bootstrapToken:
          apiServerEndpoint: $ENDPOINT
          caCertHashes:
          - $PIN
          token: $TOKEN
      kind: JoinConfiguration
      nodeRegistration:
        ignorePreflightErrors: [all]
        imagePullPolicy: IfNotPresent
        kubeletExtraArgs:
        - name: cloud-provider
          value: external
        name: '{{ ds.meta_data["local_hostname"] }}'
        taints:
        - effect: NoSchedule
          key: node.cluster.x-k8s.io/uninitialized
-   path: /run/cluster-api/placeholder
    owner: root:root
    permissions: '0640'
    content: ""
runcmd:
  - kubeadm join --config /run/kubeadm/kubeadm-join-config.yaml --v 2 && echo success > ` + clusterAPISuccess + `
`,
	nodeName: "vm-$NAME",
	has: map[string]string{
		"taints.node.cluster.x-k8s.io/uninitialized":            ":NoSchedule",
		"taints.node.cloudprovider.kubernetes.io/uninitialized": "true:NoSchedule",
	},
}

const clusterAPISuccess = "/run/cluster-api/bootstrap-success.complete"

var joinInputs = []joinInput{
	{name: "the printed line", script: joinLine},
	{
		name: "every flag, with patches and the image's own flags", quick: true,
		files: map[string]string{
			"/etc/default/kubelet": "KUBELET_EXTRA_ARGS=--node-labels=image=1 " +
				"--kube-reserved cpu=100m\n",
			"/etc/patches/kubeletconfiguration.yaml":       "maxPods: 41\n",
			"/etc/patches/kube-apiserver0+merge.yaml":      "spec: {priority: 1}\n",
			"/etc/patches/kubeletconfiguration1+json.json": `[{"op": "add", "path": "/clusterDNS/-", "value": "10.0.0.11"}]`,
		},
		script: joinLine + " --node-name=Flag-$NAME --cri-socket=unix:///run/containerd/containerd.sock --v=2" +
			" --patches /etc/patches --skip-phases=preflight --apiserver-advertise-address=$IP",
		nodeName: "flag-$NAME",
		has: map[string]string{
			"kubelet.maxPods": "41", "kubelet.clusterDNS": "[10.0.0.10 10.0.0.11]", "labels.image": "1",
			"kubelet.kubeReserved.cpu": "100m",
		},
	},
	{
		name: "two tokens and no pin",
		script: "kubeadm -v5 join --discovery-token $TOKEN --tls-bootstrap-token=$TOKEN $ENDPOINT" +
			" --discovery-token-unsafe-skip-ca-verification" + noChecks,
	},
	{
		name:   "a socket with no scheme, and two pins",
		script: joinLine + " --cri-socket /run/containerd/containerd.sock --discovery-token-ca-cert-hash $PIN,$PIN",
		has:    map[string]string{"kubelet.containerRuntimeEndpoint": "/run/containerd/containerd.sock"},
		own:    map[string]string{"kubelet.containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock"},
	},
	{
		name: "a host name that is not the VM's", script: "hostname Other-$NAME; " + joinLine, nodeName: "other-$NAME",
	},
	{
		name: "a discovery file and a token",
		files: map[string]string{
			"/etc/cluster.conf": `{apiVersion: v1, kind: Config,
  clusters: [{name: "", cluster: {server: "https://$ENDPOINT", certificate-authority-data: $CA}}]}`,
		},
		script: "kubeadm join --discovery-file /etc/cluster.conf --tls-bootstrap-token $TOKEN" + noChecks,
	},
	{
		name: "relative paths, and a discovery file with its own token",
		files: map[string]string{
			"/etc/join.yaml": joinV4 + "discovery: {file: {kubeConfigPath: cluster.conf}}\npatches: {directory: patches}",
			"/srv/cluster.conf": clusterKubeconfig +
				"contexts: [{name: a, context: {cluster: a, user: a}}], users: [{name: a, user: {token: $TOKEN}}]}",
			"/srv/patches/kubeletconfiguration+strategic.json": `{"podPidsLimit": 500}`,
		},
		script: "cd /srv; " + joinFile,
		has:    map[string]string{"kubelet.podPidsLimit": "500"},
	},
	{
		name: "v1beta3 with a map of flags",
		files: map[string]string{"/etc/join.yaml": joinV3 + tokenDiscovery + `  timeout: 4m
nodeRegistration:
  name: named-$NAME
  taints: [{key: gpu, value: "true", effect: NoSchedule}, {key: spot, effect: PreferNoSchedule}]
  kubeletExtraArgs: {max-pods: "30", node-labels: "a=1,example.com/b=", system-reserved: memory=100Mi}`},
		script: joinFile, nodeName: "named-$NAME",
		has: map[string]string{"status.allocatable.pods": "30", "taints.gpu": "true:NoSchedule", "labels.a": "1"},
	},
	{
		name: "v1beta4 with repeated flags",
		files: map[string]string{"/etc/join.yaml": joinV4 + tokenDiscovery + `nodeRegistration:
  kubeletExtraArgs:
  - {name: node-labels, value: a=1}
  - {name: node-labels, value: b=2}
  - {name: max-pods, value: "20"}
  - {name: max-pods, value: "25"}
  - {name: kube-reserved, value: cpu=50m}
  - {name: kube-reserved, value: memory=64Mi}
  - {name: feature-gates, value: MemoryQoS=false}`},
		script: joinFile,
		has:    map[string]string{"labels.a": "1", "labels.b": "2", "kubelet.maxPods": "25"},
	},
	{
		name: "flags that replace the name and the taints",
		files: map[string]string{"/etc/join.yaml": joinV4 + tokenDiscovery + `nodeRegistration:
  name: lost-$NAME
  taints: [{key: lost, effect: NoSchedule}]
  kubeletExtraArgs:
  - {name: hostname-override, value: won-$NAME}
  - {name: register-with-taints, value: "won=1:NoSchedule"}`},
		script: joinFile, nodeName: "won-$NAME", has: map[string]string{"taints.won": "1:NoSchedule"},
	},
	{
		name: "an external provider with an address and an ID",
		files: map[string]string{"/etc/join.yaml": joinV3 + tokenDiscovery + `nodeRegistration:
  kubeletExtraArgs: {cloud-provider: external, node-ip: $IP, provider-id: "azure:///vm/$NAME"}`},
		script: joinFile, has: map[string]string{"spec.providerID": "azure:///vm/$NAME"},
	},
	{
		name: "kubeadm's printed defaults, through a pipe",
		script: `kubeadm config print join-defaults |
			sed 's/kube-apiserver:6443/$ENDPOINT/; s/abcdef.0123456789abcdef/$TOKEN/' |
			kubeadm join --config /dev/stdin` + noChecks,
	},
	{
		name: "JSON with the remaining fields and an unknown one, and flags over it",
		files: map[string]string{"/etc/join.yaml": `{"apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "JoinConfiguration",
"discovery": {"bootstrapToken": {"apiServerEndpoint": "$ENDPOINT", "token": "$TOKEN", "caCertHashes": ["$PIN"]}},
"nodeRegistration": {"name": "lost", "taints": [], "imagePullSerial": false, "imagePullPolicy": "Never"},
"timeouts": {"discovery": "3m", "tlsBootstrap": "3m", "kubeletHealthCheck": "3m"}, "skipPhases": ["preflight"],
"caCertPath": "/etc/kubernetes/pki/ca.crt", "dryRun": false, "patches": {}, "unheardOf": 1}`},
		script: joinFile + " --node-name over-$NAME", nodeName: "over-$NAME",
	},
	{
		name: "patches of each type, in order",
		files: map[string]string{
			"/etc/join.yaml": joinV3 + tokenDiscovery + "patches: {directory: /etc/patches}",
			"/etc/patches/kubeletconfiguration0+strategic.yaml": `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
maxPods: 10
kubeReserved: {cpu: 10m, memory: 10Mi}
---
systemReserved: {cpu: 20m}
kubeReserved: {$patch: replace, pid: "100"}`,
			"/etc/patches/kubeletconfiguration1+merge.yaml": "maxPods: 11\nsystemReserved: {cpu: null, memory: 20Mi}",
			"/etc/patches/kubeletconfiguration2+json.yaml": `- {op: replace, path: /syncFrequency, value: 45s}
- {op: copy, from: /maxPods, path: /registryBurst}`,
			"/etc/patches/README.md": "Not a patch.",
		},
		script: joinFile + "; rm -r /etc/patches /etc/join.yaml",
		has:    map[string]string{"kubelet.registryBurst": "11", "kubelet.kubeReserved.pid": "100"},
	},
	{
		name: "the image's flags over the file's, and a folder of drop-ins",
		files: map[string]string{
			"/etc/join.yaml": joinV3 + tokenDiscovery +
				`nodeRegistration: {kubeletExtraArgs: {max-pods: "30", node-labels: a=1}}`,
			"/etc/systemd/system/kubelet.service.d/20-own.conf": "[Service]\n" +
				`Environment="KUBELET_EXTRA_ARGS=--max-pods=77 --node-labels=b=2 --config-dir=/etc/kubelet.d"`,
			"/etc/kubelet.d/10-own.conf": "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n" +
				"podsPerCore: 90\n",
		},
		script: joinFile,
		has:    map[string]string{"kubelet.maxPods": "77", "labels.a": "1", "labels.b": "2", "kubelet.podsPerCore": "90"},
	},
	{
		name: "the CA at another path",
		files: map[string]string{
			"/etc/join.yaml": joinV4 + tokenDiscovery +
				"caCertPath: /srv/pki/cluster.crt\npatches: {directory: /etc/patches}",
			"/etc/patches/kubeletconfiguration.yaml": "authentication: {x509: {clientCAFile: /srv/pki/cluster.crt}}",
		},
		script: joinFile, has: map[string]string{"kubelet.authentication.x509.clientCAFile": "/srv/pki/cluster.crt"},
	},
	{
		name: "one eviction threshold", script: joinFile,
		files: map[string]string{"/etc/join.yaml": joinV3 + tokenDiscovery +
			"nodeRegistration: {kubeletExtraArgs: {eviction-hard: memory.available<50Mi}}"},
		has: map[string]string{"kubelet.evictionHard.memory.available": "50Mi"},
	},
	{
		name: "other documents beside the join", script: joinFile,
		files: map[string]string{"/etc/join.yaml": joinV4 + tokenDiscovery + `---
{apiVersion: kubeadm.k8s.io/v1beta4, kind: ResetConfiguration, force: true}
---
{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, registryBurst: 33}`},
		has: map[string]string{"kubelet.registryBurst": "10"},
		own: map[string]string{"kubelet.registryBurst": "33"},
	},
}
