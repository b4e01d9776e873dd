// Package steps says what makes a Kubernetes node. Each step has a file in its subject's package, and a line in graph.
package steps

import (
	"azure-node-agent/steps/cloud"
	"azure-node-agent/steps/controlplane"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/join"
	"azure-node-agent/steps/kubelet"
	"azure-node-agent/steps/runtime"
	"azure-node-agent/steps/step"
	"azure-node-agent/steps/system"
)

// graph lists the steps in the order that reports show them. What each needs decides when it runs.
func graph(run *facts.Run) (all []step.Step) {
	system := &system.Steps{Given: run.Given, Facts: run}
	runtime := &runtime.Steps{Given: run.Given, Facts: run}
	cloud := &cloud.Steps{Given: run.Given, Facts: run}
	join := &join.Steps{Given: run.Given, Facts: run}
	kubelet := &kubelet.Steps{Given: run.Given, Facts: run}
	controlPlane := &controlplane.Steps{Given: run.Given, Facts: run}

	return append([]step.Step{
		cloud.Metadata(),
		join.Identity(),
		kubelet.Preflight(),

		system.Files(),
		system.Kernel(),
		runtime.LocalDisks(),
		system.PodIsolation(),
		system.AdminAccount(),
		system.Chrony(),
		system.Auditd(),
		system.RPC(),
		system.MTU(),
		system.DHCPv6(),
		cloud.AzureCNI(),
		system.BPFMount(),
		system.TrustedCAs(),
		system.Proxy(),
		runtime.Containerd(),
		runtime.Docker(),
		system.Reboot(),
		system.GPU(),
		kubelet.Reserve(),

		kubelet.Registration(),
		cloud.AzureJSON(),
		cloud.ACR(),
		join.Discovery(),
		join.CertificateRequest(),
		join.Certificates(),
		kubelet.ServingCertificate(),
		join.KubeadmPaths(),
		join.Kubeconfig(),
		kubelet.ConfigFiles(),
		kubelet.GracefulShutdown(),
		join.IdentityGuard(),
		join.ClientCertificate(),

		controlPlane.Keys(),
		controlPlane.Etcd(),
		controlPlane.Aggregation(),
		controlPlane.Addons(),
		controlPlane.KMS(),

		kubelet.Service(),
		system.Journald(),
		join.TLSBootstrap(),
		join.KubeadmKubeconfig(),
		join.NodeManager(),
		controlPlane.APIServer(),
		kubelet.NodeObject(),
		cloud.CloudSecret(),
		controlPlane.Finish(),
		runtime.PodNetwork(),
		system.Monitors(),
		join.SuccessMarker(),
	}, system.Hooks(orderOf(&all))...)
}
